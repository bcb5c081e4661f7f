#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/mapped_file.h"
#include "weights/tensor.h"

namespace gallop {

inline constexpr std::string_view kSafetensorsFile = "model.safetensors";
inline constexpr std::string_view kSafetensorsIndex = "model.safetensors.index.json";

// The files of `folder` that should hold its weights: the shards that its index names, or else the single file.
std::vector<std::string> safetensors_files(const std::filesystem::path& folder);

// The F32, F16 and BF16 tensors of a folder, with the fastest axis first as in GGUF.
class Safetensors {
 public:
  // Throws an Error that names the file and what is wrong with it.
  explicit Safetensors(const std::filesystem::path& folder);

  const std::map<std::string, Tensor>& tensors() const { return tensors_; }

 private:
  void add_file(const std::filesystem::path& path);

  std::vector<MappedFile> files_;
  std::map<std::string, Tensor> tensors_;
};

}  // namespace gallop
