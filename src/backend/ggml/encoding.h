#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "base/thread_pool.h"
#include "weights/tensor.h"

namespace gallop::ggml {

// How ggml holds a tensor: as the mean of `planes` tensors of one of its own types. No weight changes.
struct Encoding {
  TensorType type;
  int planes = 1;
};

// The tensor's own type if ggml has it, and F16 for 8-bit floats. Other 2-bit values become Q2_0 if ggml has that; or
// else two planes of Q1_0 if they are ternary and share a scale in runs of 128; or else Q4_0.
Encoding choose_encoding(const Tensor& tensor);

// Passes the bytes of one plane to `sink`, in order, a piece at a time.
void encode_plane(const Tensor& tensor, Encoding encoding, int plane, ThreadPool& pool,
                  const std::function<void(std::span<const std::byte>)>& sink);

}  // namespace gallop::ggml
