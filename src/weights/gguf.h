#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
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
};

// A GGUF model, in one file or split over several. Opening it checks the header and every tensor's extent.
class Gguf {
 public:
  // Throws an Error that names the file and what is wrong with it.
  explicit Gguf(const std::filesystem::path& path);

  const std::filesystem::path& path() const;

  // T is int64_t (any stored integer), double (any number), bool, std::string_view, or a std::vector of int32_t,
  // float or std::string_view. Views last as long as this object. A value of another kind throws.
  template <class T>
  std::optional<T> find(std::string_view key) const;
  // Throws if the key is absent.
  template <class T>
  T get(std::string_view key) const;

  std::span<const Tensor> tensors() const;
  const Tensor* find_tensor(std::string_view name) const;
};

}  // namespace gallop
