#pragma once

#include <filesystem>
#include <map>
#include <string_view>
#include <vector>

#include "base/mapped_file.h"
#include "weights/gguf_value.h"
#include "weights/tensor.h"

namespace gallop {

using GgufMetadata = std::map<std::string_view, GgufValue>;

// One file: a whole model, or one part of a split model. Most code wants `Gguf`.
struct GgufFile {
  // Throws an Error that names the file and what is wrong with it.
  explicit GgufFile(const std::filesystem::path& path);

  MappedFile mapping;
  GgufMetadata metadata;
  std::vector<Tensor> tensors;
};

}  // namespace gallop
