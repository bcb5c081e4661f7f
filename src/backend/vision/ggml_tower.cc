#include <array>
#include <cmath>

#include "backend/ggml/builder.h"
#include "backend/ggml/sequences.h"
#include "backend/ggml/versions.h"
#include "backend/vision/tower.h"
#include "base/error.h"

namespace gallop::vision {
namespace {

using ggml::Node;

constexpr size_t kSliceTensors = 64;
constexpr size_t kConstantsPerOp = 8;

int slice_tokens(const ggml::Device& device) {
  return ggml_backend_dev_type(ggml_backend_get_device(device.backend())) == GGML_BACKEND_DEVICE_TYPE_CPU ? 64 : 512;
}

// What lasts from slice to slice. Each is [width, rows].
struct Kept {
  Node x, queries, keys, values;
};

// Those of a graph's inputs and outputs that its op has.
struct SlicePorts {
  Node pixels = nullptr, positions = nullptr, result = nullptr;
};

// Turns one op on one slice into a graph.
class SliceLowering {
 public:
  SliceLowering(ggml::Builder& builder, const Tower& tower, const Kept& kept, int first, int count)
      : builder_(builder), context_(builder.context), tower_(tower), kept_(kept), first_(first), count_(count) {}

  SlicePorts operator()(const AddPixels& op) const {
    Node pixels = input(ggml_new_tensor_2d(context_, GGML_TYPE_F32, op.matrix.inputs(), count_));
    add_to_stream(builder_.product(op.matrix, pixels));
    return {.pixels = pixels};
  }

  SlicePorts operator()(const Remember& op) const {
    Node positions = input(ggml_new_tensor_1d(context_, GGML_TYPE_I32, int64_t{4} * count_));
    Node all = builder_.product(op.matrix, normed(op.norm));
    const auto part = [&](int index) {
      return ggml_view_3d(context_, all, tower_.head_size(), tower_.heads, count_, tower_.head_size() * sizeof(float),
                          all->nb[1], sizeof(float) * index * tower_.width);
    };
    builder_.store(builder_.turned(part(0), positions, tower_.rope), slice_of(kept_.queries));
    builder_.store(builder_.turned(part(1), positions, tower_.rope), slice_of(kept_.keys));
    builder_.store(part(2), slice_of(kept_.values));
    return {.positions = positions};
  }

  SlicePorts operator()(const Attend& op) const {
    const float scale = 1 / std::sqrt(static_cast<float>(tower_.head_size()));
    Node out = ggml_flash_attn_ext(context_, by_head(slice_of(kept_.queries)), by_head(kept_.keys),
                                   by_head(kept_.values), /*mask=*/nullptr, scale, 0, 0);
    ggml::accumulate_in_f32(out);
    add_to_stream(builder_.product(op.matrix, builder_.as_rows(out, tower_.width)));
    return {};
  }

  SlicePorts operator()(const FeedForward& op) const {
    add_to_stream(perceive(op));
    return {};
  }

  SlicePorts operator()(const Merge& op) const { return {.result = builder_.output(perceive(op))}; }

 private:
  static Node input(Node tensor) {
    ggml_set_input(tensor);
    return tensor;
  }

  Node slice_of(Node rows) const {
    return ggml_view_2d(context_, rows, tower_.width, count_, rows->nb[1], first_ * rows->nb[1]);
  }

  void add_to_stream(Node rows) const {
    builder_.store(ggml_add(context_, rows, slice_of(kept_.x)), slice_of(kept_.x));
  }

  // [head size, rows, heads].
  Node by_head(Node rows) const {
    Node heads = ggml_reshape_3d(context_, rows, tower_.head_size(), tower_.heads, rows->ne[1]);
    return ggml_permute(context_, heads, 0, 2, 1, 3);
  }

  Node normed(const LayerNorm& norm) const {
    Node unit = ggml_norm(context_, slice_of(kept_.x), norm.scale.epsilon);
    Node scaled = ggml_mul(context_, unit, builder_.weights.floats(norm.scale.weight));
    return ggml_add(context_, scaled, builder_.weights.floats(norm.bias));
  }

  Node perceive(const Perceptron& op) const {
    Node hidden = builder_.product(op.up, builder_.as_rows(normed(op.norm), op.up.inputs()));
    return builder_.product(op.down, (op.gelu == Gelu::kErf ? ggml_gelu_erf : ggml_gelu)(context_, hidden));
  }

  ggml::Builder& builder_;
  ggml_context* context_;
  const Tower& tower_;
  const Kept& kept_;
  int first_, count_;
};

class GgmlEncoding final : public Encoding {
 public:
  GgmlEncoding(const Tower& tower, const ggml::Device& device, ggml::Weights& weights, ThreadPool& pool,
               Patches patches)
      : Encoding(tower, static_cast<int>(patches.positions.size()), slice_tokens(device)),
        device_(device),
        weights_(weights),
        pool_(pool),
        patches_(std::move(patches)),
        store_(device, GGML_BACKEND_BUFFER_USAGE_ANY, 4),
        arena_(device) {
    const auto add = [&](ggml_type type) { return store_.add(type, std::array<int64_t, 2>{tower.width, rows_}); };
    kept_ = {add(GGML_TYPE_F32), add(GGML_TYPE_F32), add(GGML_TYPE_F16), add(GGML_TYPE_F16)};
    store_.allocate();
    ggml::upload<float>(kept_.x, std::exchange(patches_.stream, {}));
  }

 private:
  void run(const Op& op, int first, int count, float* result) override {
    const ggml::Graph graph(kSliceTensors);
    ggml::Builder builder(graph, weights_);
    const SlicePorts ports = std::visit(SliceLowering(builder, tower_, kept_, first, count), op);
    if (const std::string objection = device_.objection(graph); !objection.empty()) throw Error(objection);
    weights_.allocate(pool_);
    arena_.reserve(graph);
    arena_.place(graph);
    if (ports.pixels) {
      const size_t width = ports.pixels->ne[0];
      ggml::upload<float>(ports.pixels, std::span(patches_.pixels).subspan(first * width, count * width));
    }
    if (ports.positions) {
      ggml::upload<int32_t>(ports.positions, ggml::position_runs(std::span(patches_.positions).subspan(first, count)));
    }
    device_.run(graph);
    if (ports.result) ggml_backend_tensor_get(ports.result, result, 0, ggml_nbytes(ports.result));
  }

  const ggml::Device& device_;
  ggml::Weights& weights_;
  ThreadPool& pool_;
  Patches patches_;
  ggml::TensorStore store_;
  ggml::Arena arena_;
  Kept kept_{};
};

class GgmlTower final : public TowerRuntime {
 public:
  GgmlTower(const Tower& tower, DevicePtr device, ThreadPool& pool)
      : tower_(tower),
        device_(std::move(device)),
        pool_(pool),
        weights_(*device_, kConstantsPerOp * tower.ops.size()) {}

  std::unique_ptr<Encoding> start(Patches patches) override {
    return std::make_unique<GgmlEncoding>(tower_, *device_, weights_, pool_, std::move(patches));
  }

 private:
  const Tower& tower_;
  DevicePtr device_;
  ThreadPool& pool_;
  ggml::Weights weights_;
};

}  // namespace

std::unique_ptr<TowerRuntime> make_ggml_tower(const Tower& tower, DevicePtr device, ThreadPool& pool) {
  return std::make_unique<GgmlTower>(tower, std::move(device), pool);
}

}  // namespace gallop::vision
