#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "weights/tensor_type.h"

namespace gallop {

struct Tensor {
  std::string name;
  TensorType type;
  std::vector<int64_t> shape;       // Fastest axis first: a matrix is {columns, rows}.
  std::span<const std::byte> data;  // Inside a MappedFile.

  int64_t columns() const { return shape.front(); }
  int64_t rows() const;  // The product of the other axes.
  int64_t weights() const { return columns() * rows(); }

  // Throws unless `shape`, as read from a file, has no empty axis, whole blocks in a row and a size that is safe to
  // compute with.
  void check_shape() const;
};

// Such as "[576, 1536]".
std::string format_shape(std::span<const int64_t> shape);

}  // namespace gallop
