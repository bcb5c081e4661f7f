#pragma once

#include <filesystem>
#include <string>

namespace gallop {

struct ConvertOptions {
  std::string source;  // A folder of safetensors, or OWNER/REPO.
  std::filesystem::path output;
  std::string type;    // Such as "Q4_K_M". If empty, the model's size decides.
  std::string target;  // For a drafter, the model that it drafts for, given as `source` is. May be empty.
};

void run_convert(const ConvertOptions& options);

}  // namespace gallop
