#pragma once

#include <map>
#include <memory>
#include <string_view>

#include "backend/program.h"
#include "models/metadata.h"

namespace gallop {

// Which tensors of a file are stored with the Hadamard fold. The file's lists decide, never a name or a type.
struct Folds {
  std::map<std::string_view, std::shared_ptr<const Fold>> products;  // By the name of the tensor.
  std::shared_ptr<const Fold> embedding;                             // A tied head reads through it too.
};

// Reads the `prism.hadamard.*` keys, if there are any, and throws an Error for every value that it does not know.
// `model` holds the keys of the architecture.
Folds read_folds(const Gguf& file, const Metadata& model);

}  // namespace gallop
