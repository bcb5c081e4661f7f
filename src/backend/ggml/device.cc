#include "backend/ggml/device.h"

#include <array>
#include <mutex>
#include <shared_mutex>

#include "backend/ggml/versions.h"
#include "base/error.h"
#include "base/text.h"

namespace gallop::ggml {
namespace {

// A worker forgets all its graphs when any buffer is freed, and hangs up if it is then asked for one.
struct Freeings {
  std::shared_mutex mutex;
  int64_t count = 0;
};

Freeings& freeings() {
  static Freeings all;
  return all;
}

// `may_free` returns whether it did.
bool count_freeing(const auto& may_free) {
  const std::lock_guard lock(freeings().mutex);
  const bool freed = may_free();
  freeings().count += freed ? 1 : 0;
  return freed;
}

class OwnFloats final : public TensorFloats {
 public:
  OwnFloats(DevicePtr device, size_t floats)
      : device_(std::move(device)), store_(*device_, GGML_BACKEND_BUFFER_USAGE_ANY, 1) {
    point_at(store_.add(GGML_TYPE_F32, std::array{static_cast<int64_t>(floats)}));
    store_.allocate();
  }

 private:
  DevicePtr device_;
  TensorStore store_;
};

}  // namespace

ggml_context_ptr make_context(size_t tensors, size_t other_bytes) {
  return ggml_context_ptr(ggml_init({.mem_size = tensors * ggml_tensor_overhead() + other_bytes, .no_alloc = true}));
}

Graph::Graph(size_t most_tensors)
    : context(make_context(most_tensors, 2 * ggml_graph_overhead_custom(most_tensors, false))),
      nodes(ggml_new_graph_custom(context.get(), most_tensors, false)),
      named_(ggml_new_graph_custom(context.get(), most_tensors, false)) {}

std::string Device::objection(const Graph& graph) const {
  for (const ggml_tensor* node : std::span(ggml_graph_nodes(graph.nodes), ggml_graph_n_nodes(graph.nodes))) {
    if (ggml_backend_supports_op(backend(), node)) continue;
    std::vector<std::string_view> types;
    for (const ggml_tensor* source : node->src) {
      if (source != nullptr) types.emplace_back(ggml_type_name(source->type));
    }
    return std::format("{} has no {} for {}", name(), ggml_op_desc(node), join(types, ", "));
  }
  return {};
}

// Neither Metal nor Vulkan recovers from a failed graph.
void Device::run(const Graph& graph) const try {
  if (ggml_graph_n_nodes(graph.nodes) == 0) return;
  const std::shared_lock lock(freeings().mutex);
  if (std::exchange(graph.named_at_, freeings().count) != freeings().count)
    copy_with_identity(graph.nodes, graph.named_);
  const ggml_status status = ggml_backend_graph_compute(backend(), graph.named_);
  if (status != GGML_STATUS_SUCCESS) fail("{}", ggml_status_to_string(status));
} catch (const std::exception& error) {
  GGML_ABORT("%s: %s", name().c_str(), error.what());
}

Arena::Arena(const Device& device)
    : device_(device), allocator_(ggml_gallocr_new(ggml_backend_get_default_buffer_type(device.backend()))) {}

Arena::~Arena() {
  count_freeing([&] { return std::exchange(allocator_, nullptr) != nullptr; });
}

bool Arena::reserve(const Graph& graph) {
  if (ggml_graph_n_nodes(graph.nodes) == 0) return false;
  bool has_room = false;
  const bool moved = count_freeing([&, before = bytes()] {
    has_room = ggml_gallocr_reserve(allocator_.get(), graph.nodes);
    return !has_room || bytes() != before;
  });
  if (!has_room) fail("the device {} has no room for a pass", device_.name());
  return moved;
}

void Arena::place(const Graph& graph) {
  if (ggml_graph_n_nodes(graph.nodes) == 0) return;
  if (reserve(graph) || !ggml_gallocr_alloc_graph(allocator_.get(), graph.nodes)) {
    fail("the device {} could not lay out a pass", device_.name());
  }
}

TensorStore::~TensorStore() {
  count_freeing([&] { return !std::exchange(buffers_, {}).empty(); });
}

ggml_tensor* TensorStore::add(ggml_type type, std::span<const int64_t> shape, Fill fill) {
  ggml_tensor* tensor = ggml_new_tensor(context_.get(), type, static_cast<int>(shape.size()), shape.data());
  unallocated_.emplace_back(tensor, std::move(fill));
  return tensor;
}

ggml_tensor* TensorStore::add_zeros(ggml_type type, int64_t width, int64_t rows) {
  return add(type, std::array{width, rows}, [rows](ggml_tensor* tensor) { clear_rows(tensor, 0, rows); });
}

void TensorStore::allocate() {
  if (unallocated_.empty()) return;
  ggml_backend_buffer_ptr buffer(ggml_backend_alloc_ctx_tensors(context_.get(), device_.backend()));
  if (!buffer) {
    size_t wanted = 0;
    for (const auto& [tensor, fill] : unallocated_) wanted += ggml_nbytes(tensor);
    fail("the device {} has no room for {}", device_.name(), format_bytes(wanted));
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

std::span<const float> TensorFloats::fetch(size_t first, size_t count) const {
  if (ggml_nbytes(tensor_) > mirror_bytes_) mirror_ = Memory(mirror_bytes_ = ggml_nbytes(tensor_));
  const std::span copy(mirror_.data<float>() + first, count);
  ggml_backend_tensor_get(tensor_, copy.data(), first * sizeof(float), copy.size_bytes());
  return copy;
}

void TensorFloats::write(size_t first, const Floats& from) {
  const auto* source = dynamic_cast<const TensorFloats*>(from.store());
  if (source == nullptr || from.empty()) return upload(tensor_, from.on_host(), first * sizeof(float));
  ggml_reset(views_.get());
  const auto view = [&](ggml_tensor* whole, size_t offset) {
    ggml_tensor* part = ggml_view_1d(views_.get(), whole, static_cast<int64_t>(from.size()), offset * sizeof(float));
    ggml_backend_view_init(part);
    return part;
  };
  ggml_backend_tensor_copy(view(source->tensor_, from.offset()), view(tensor_, first));
}

}  // namespace gallop::ggml

std::unique_ptr<gallop::FloatStore> gallop::make_float_store(const DevicePtr& device, size_t floats) {
  return std::make_unique<ggml::OwnFloats>(device, floats);
}
