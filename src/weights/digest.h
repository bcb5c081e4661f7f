#pragma once

#include <filesystem>
#include <string>
#include <string_view>

// All give lower-case hexadecimal.
namespace gallop {

class Gguf;

std::string sha256(std::string_view text);
std::string sha256_of_file(const std::filesystem::path& path);

// Tells one model's weights from another's without reading them all: it covers what the file says of the network, the
// names, types and shapes of the tensors, and samples spread over each.
std::string fingerprint(const Gguf& model);

// Git's name for the file's content.
std::string git_hash_of_file(const std::filesystem::path& path);

}  // namespace gallop
