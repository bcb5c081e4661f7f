#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "weights/tensor.h"

namespace gallop::convert {

using Shape = std::vector<int64_t>;  // Fastest axis first.

// A tensor that is computed a row at a time, so that no conversion holds a whole one.
struct Source {
  Shape shape;
  std::function<void(int64_t row, std::span<float> out)> read;  // Called from several threads.
  std::vector<std::span<const std::byte>> mapped;               // What `read` touches.
};

// Gives, for an index of the result, the index to read.
using Order = std::function<int64_t(int64_t)>;

Source stored(const Tensor& tensor);
Source constant(std::vector<float> values);

Source reorder_rows(Source source, Order order);
Source reorder_columns(Source source, Order order);
Source map_values(Source source, float (*change)(float));

// Joins matrices of one shape along a third axis.
Source stack(std::vector<Source> matrices);

}  // namespace gallop::convert
