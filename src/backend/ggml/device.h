#pragma once

#include <ggml-cpp.h>

#include <functional>
#include <map>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "backend/device.h"
#include "base/memory.h"

namespace gallop::ggml {

using Node = ggml_tensor*;

// A context that holds descriptions of tensors, and none of their data.
ggml_context_ptr make_context(size_t tensors, size_t other_bytes = 0);

class Graph {
 public:
  explicit Graph(size_t most_tensors);

  ggml_context_ptr context;
  ggml_cgraph* nodes;

 private:
  friend class Device;

  ggml_cgraph* named_;  // The same nodes, under an identity that the device may remember them by.
  mutable int64_t named_at_ = -1;
};

// An open device. One thread at a time may use it.
class Device {
 public:
  explicit Device(ggml_backend_ptr backend) : backend_(std::move(backend)) {}

  ggml_backend_t backend() const { return backend_.get(); }
  std::string name() const { return ggml_backend_dev_name(ggml_backend_get_device(backend())); }

  // Names a node that the device cannot run, if there is one.
  std::string objection(const Graph& graph) const;
  // Returns when the graph has run.
  void run(const Graph& graph) const;

 private:
  ggml_backend_ptr backend_;
};

// The memory in which graphs work, one at a time.
class Arena {
 public:
  explicit Arena(const Device& device);
  ~Arena();

  // Returns whether the memory had to move, which spoils every graph that was placed before. Throws an Error if the
  // device has no room, which does the same.
  bool reserve(const Graph& graph);
  // The graph must have been reserved.
  void place(const Graph& graph);
  size_t bytes() const { return ggml_gallocr_get_buffer_size(allocator_.get(), 0); }

 private:
  const Device& device_;
  ggml_gallocr_ptr allocator_;
};

// Tensors that stay on a device from pass to pass. Each is described when it is first asked for, and `allocate` then
// gives all the new ones a single buffer.
class TensorStore {
 public:
  using Fill = std::function<void(ggml_tensor*)>;

  TensorStore(const Device& device, ggml_backend_buffer_usage usage, size_t most_tensors)
      : device_(device), usage_(usage), context_(make_context(most_tensors)) {}
  ~TensorStore();

  // Without a `fill`, the contents are undefined.
  ggml_tensor* add(ggml_type type, std::span<const int64_t> shape, Fill fill = {});
  ggml_tensor* add_zeros(ggml_type type, int64_t width, int64_t rows = 1);
  // Throws an Error if the device lacks the memory.
  void allocate();

  size_t bytes() const;

 private:
  const Device& device_;
  ggml_backend_buffer_usage usage_;
  ggml_context_ptr context_;
  std::vector<std::pair<ggml_tensor*, Fill>> unallocated_;
  std::vector<ggml_backend_buffer_ptr> buffers_;
};

// The floats of a tensor. Between two of these, they move by ggml's own copy.
class TensorFloats : public FloatStore {
 public:
  explicit TensorFloats(ggml_tensor* tensor = nullptr) : tensor_(tensor) {}

  void point_at(ggml_tensor* tensor) { tensor_ = tensor; }
  ggml_tensor* tensor() const { return tensor_; }

  std::span<const float> fetch(size_t first, size_t count) const override;
  void write(size_t first, const Floats& from) override;

 private:
  ggml_tensor* tensor_;
  ggml_context_ptr views_ = make_context(2);
  mutable Memory mirror_;
  mutable size_t mirror_bytes_ = 0;
};

template <class T>
void upload(ggml_tensor* tensor, std::span<const T> values, size_t offset_bytes = 0) {
  if (!values.empty()) ggml_backend_tensor_set(tensor, values.data(), offset_bytes, values.size_bytes());
}

inline void clear_rows(ggml_tensor* tensor, int64_t first, int64_t count) {
  if (count > 0) ggml_backend_tensor_memset(tensor, 0, first * tensor->nb[1], count * tensor->nb[1]);
}

// Returns `table[key]`, which is `make()` the first time.
template <class Key, class T, class Make>
const T& memoize(std::map<Key, T>& table, const std::type_identity_t<Key>& key, Make make) {
  const auto found = table.find(key);
  return found != table.end() ? found->second : table.emplace(key, make()).first->second;
}

}  // namespace gallop::ggml
