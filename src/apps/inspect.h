#pragma once

#include <filesystem>

namespace gallop {

struct InspectOptions {
  std::filesystem::path file;
  bool tensors = false;  // List every tensor too.
};

// Describes a GGUF on standard output.
void run_inspect(const InspectOptions& options);

}  // namespace gallop
