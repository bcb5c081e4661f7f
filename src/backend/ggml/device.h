#pragma once

#include <ggml-cpp.h>

#include <functional>
#include <map>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

namespace gallop::ggml {

// Throws an Error that lists the devices if none has this name.
ggml_backend_ptr open_device(std::string_view name, int threads);

// A context that holds descriptions of tensors, and none of their data.
ggml_context_ptr make_context(size_t tensors, size_t other_bytes = 0);

// Tensors that stay on a device from pass to pass. Each is described when a graph first asks for it, and `allocate`
// then gives all the new ones a single buffer.
class TensorStore {
 public:
  using Fill = std::function<void(ggml_tensor*)>;

  TensorStore(ggml_backend_t backend, ggml_backend_buffer_usage usage, size_t most_tensors)
      : backend_(backend), usage_(usage), context_(make_context(most_tensors)) {}

  // Without a `fill`, the contents are undefined.
  ggml_tensor* add(ggml_type type, std::span<const int64_t> shape, Fill fill = {});
  // Throws an Error if the device lacks the memory.
  void allocate();

  size_t bytes() const;

 private:
  ggml_backend_t backend_;
  ggml_backend_buffer_usage usage_;
  ggml_context_ptr context_;
  std::vector<std::pair<ggml_tensor*, Fill>> unallocated_;
  std::vector<ggml_backend_buffer_ptr> buffers_;
};

template <class T>
void upload(ggml_tensor* tensor, std::span<const T> values, size_t offset_bytes = 0) {
  ggml_backend_tensor_set(tensor, values.data(), offset_bytes, values.size_bytes());
}

// Returns `table[key]`, which is `make()` the first time.
template <class Key, class T, class Make>
const T& memoize(std::map<Key, T>& table, const std::type_identity_t<Key>& key, Make make) {
  const auto found = table.find(key);
  return found != table.end() ? found->second : table.emplace(key, make()).first->second;
}

}  // namespace gallop::ggml
