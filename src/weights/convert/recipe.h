#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "weights/tensor.h"

namespace gallop::convert {

// A name such as Q4_K_M: a type for most matrices, and rules that give more bits to the ones that suffer most. The
// rules are llama-quantize's, so that a name means the same file in both programs.
struct Recipe {
  enum class Size { kPlain, kSmall, kMedium };

  std::string_view name;
  uint32_t file_type;  // For `general.file_type`.
  TensorType base;
  Size size = Size::kPlain;

  // Takes any case. Throws an Error that lists the names.
  static const Recipe& named(std::string_view name);

  // Takes all of a model's tensors, those of each kind in the order of their layers.
  void assign_types(std::span<Tensor> tensors) const;
};

}  // namespace gallop::convert
