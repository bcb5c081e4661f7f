#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "backend/ggml/device.h"
#include "backend/program.h"
#include "base/thread_pool.h"

namespace gallop::ggml {

inline ggml_type to_ggml(TensorType type) { return static_cast<ggml_type>(std::to_underlying(type)); }

// A program's constants on a device. They are known by their address, so the program must stay where it is.
class Weights {
 public:
  Weights(const Device& device, size_t most_tensors)
      : store_(device, GGML_BACKEND_BUFFER_USAGE_WEIGHTS, most_tensors) {}

  // The tensor is the mean of these.
  const std::vector<ggml_tensor*>& planes(const Tensor& tensor);
  ggml_tensor* floats(const std::vector<float>& values);
  ggml_tensor* indices(const std::vector<int>& values);
  // ggml divides each pair's angle, where a Rope multiplies it.
  ggml_tensor* divisors(const Rope& rope);
  // The orthonormal Walsh-Hadamard matrix.
  ggml_tensor* hadamard(int size);

  // Loads all that has been asked for since the last call.
  void allocate(ThreadPool& pool);
  size_t bytes() const { return store_.bytes(); }
  // A line for the log about each type that had to be converted.
  const std::set<std::string>& conversions() const { return conversions_; }

 private:
  template <class T>
  ggml_tensor* add(std::vector<T> values, std::initializer_list<int64_t> shape);

  TensorStore store_;
  ThreadPool* pool_ = nullptr;
  std::map<std::pair<const std::byte*, size_t>, std::vector<ggml_tensor*>> planes_;
  std::map<const void*, ggml_tensor*> vectors_;
  std::map<int, ggml_tensor*> hadamards_;
  std::set<std::string> conversions_;
};

}  // namespace gallop::ggml
