#pragma once

#include <filesystem>

namespace gallop {

// Returns the GGUF to load for a path that the user named: a file as it is, and for a folder of safetensors its
// conversion, which is made on first use.
std::filesystem::path local_model(const std::filesystem::path& path);

}  // namespace gallop
