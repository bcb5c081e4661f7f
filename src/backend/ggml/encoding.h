#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "weights/tensor.h"

namespace gallop::ggml {

// How ggml holds a tensor: as the mean of `planes` tensors of one of its own types. No weight changes.
struct Encoding {
  TensorType type;
  int planes = 1;
};

// The tensor's own type if ggml has it. Otherwise two planes of Q1_0 for ternary values that share a scale in runs of
// 128, Q4_0 for other 2-bit values, and F16 for 8-bit floats.
Encoding choose_encoding(const Tensor& tensor);

// Passes the bytes of one plane to `sink`, in order, a piece at a time.
void encode_plane(const Tensor& tensor, Encoding encoding, int plane,
                  const std::function<void(std::span<const std::byte>)>& sink);

}  // namespace gallop::ggml
