#include "backend/ggml/device.h"

#include <mutex>
#include <string>

#include "backend/ggml/ggml_runtime.h"
#include "base/error.h"
#include "base/installation.h"
#include "base/log.h"
#include "base/text.h"

namespace gallop::ggml {
namespace {

void forward_log(ggml_log_level level, const char* text, void* /*user*/) {
  std::string_view line = text;
  if (line.ends_with('\n')) line.remove_suffix(1);
  const bool serious = level == GGML_LOG_LEVEL_WARN || level == GGML_LOG_LEVEL_ERROR;
  log::write(serious ? log::Level::kWarning : log::Level::kDebug, line);
}

void load_backends() {
  ggml_log_set(forward_log, nullptr);
  // Given no folder, ggml would also run libraries that it finds in the working directory.
  ggml_backend_load_all_from_path(library_folder(ggml_version()).string().c_str());
}

std::string device_names() {
  std::vector<std::string_view> names(ggml_backend_dev_count());
  for (size_t i = 0; i < names.size(); ++i) names[i] = ggml_backend_dev_name(ggml_backend_dev_get(i));
  return join(names, ", ");
}

}  // namespace

ggml_backend_ptr open_device(std::string_view name, int threads) {
  static std::once_flag loaded;
  std::call_once(loaded, load_backends);
  ggml_backend_dev_t device = ggml_backend_dev_by_name(std::string(name).c_str());
  if (device == nullptr) fail("ggml has no device \"{}\"; it has {}", name, device_names());
  ggml_backend_ptr backend(ggml_backend_dev_init(device, nullptr));
  if (!backend) fail("ggml could not start the device {}", name);
  // Only devices that compute on the host have threads to set.
  if (void* set =
          ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(device), "ggml_backend_set_n_threads")) {
    reinterpret_cast<ggml_backend_set_n_threads_t>(set)(backend.get(), threads);
  }
  return backend;
}

ggml_context_ptr make_context(size_t tensors, size_t other_bytes) {
  return ggml_context_ptr(ggml_init({.mem_size = tensors * ggml_tensor_overhead() + other_bytes, .no_alloc = true}));
}

ggml_tensor* TensorStore::add(ggml_type type, std::span<const int64_t> shape, Fill fill) {
  ggml_tensor* tensor = ggml_new_tensor(context_.get(), type, static_cast<int>(shape.size()), shape.data());
  unallocated_.emplace_back(tensor, std::move(fill));
  return tensor;
}

void TensorStore::allocate() {
  if (unallocated_.empty()) return;
  ggml_backend_buffer_ptr buffer(ggml_backend_alloc_ctx_tensors(context_.get(), backend_));
  if (!buffer) {
    size_t wanted = 0;
    for (const auto& [tensor, fill] : unallocated_) wanted += ggml_nbytes(tensor);
    fail("the device {} has no room for {}", ggml_backend_name(backend_), format_bytes(wanted));
  }
  ggml_backend_buffer_set_usage(buffer.get(), usage_);
  buffers_.push_back(std::move(buffer));
  for (const auto& [tensor, fill] : std::exchange(unallocated_, {})) {
    if (fill) fill(tensor);
  }
}

size_t TensorStore::bytes() const {
  size_t total = 0;
  for (const auto& buffer : buffers_) total += ggml_backend_buffer_get_size(buffer.get());
  return total;
}

}  // namespace gallop::ggml

std::vector<std::string> gallop::describe_ggml_devices() {
  ggml::load_backends();
  std::vector<std::string> lines;
  for (size_t i = 0; i < ggml_backend_dev_count(); ++i) {
    ggml_backend_dev_props device{};
    ggml_backend_dev_get_props(ggml_backend_dev_get(i), &device);
    lines.push_back(std::format("{}: {} ({} MiB, {} MiB free)", device.name, device.description,
                                device.memory_total >> 20, device.memory_free >> 20));
  }
  return lines;
}
