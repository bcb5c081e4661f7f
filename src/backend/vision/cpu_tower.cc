#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>

#include "backend/cpu/cache.h"
#include "backend/cpu/projection.h"
#include "backend/vision/tower.h"
#include "kernels/attention.h"
#include "kernels/elementwise.h"

namespace gallop::vision {
namespace {

using cpu::Rows;
using kernels::kPageSlots;
using kernels::kSegment;

constexpr int kCpuSliceTokens = 48;
constexpr int kQueriesInTask = 48;

void layer_norm(std::span<const float> x, const LayerNorm& norm, float* out) {
  const float mean = std::reduce(x.begin(), x.end()) / static_cast<float>(x.size());
  std::ranges::transform(x, out, [mean](float value) { return value - mean; });
  kernels::rms_norm({out, x.size()}, norm.scale.weight, norm.scale.epsilon, out);
  kernels::blend({out, x.size()}, 1, norm.bias.data(), 1);
}

void apply_gelu(Gelu kind, std::span<float> x, cpu::Scratch& scratch) {
  if (kind == Gelu::kErf) {
    for (float& value : x) value *= 0.5F * std::erfc(-value / std::numbers::sqrt2_v<float>);
    return;
  }
  // (1 + tanh(y)) / 2 is sigmoid(2 y).
  constexpr float kSlope = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  float* gates = scratch.reserve<float>(x.size());
  std::ranges::transform(x, gates, [](float value) { return kSlope * value * (1 + 0.044715F * value * value); });
  kernels::multiply_by_sigmoid(x, gates, x.data());
}

// The queries, keys and values of all the rows. The kernels want heads of a multiple of 16, so zeros pad them.
class Recall {
 public:
  Recall(const Tower& tower, int rows)
      : tower_(tower),
        rows_(rows),
        size_(tower.head_size()),
        format_(round_up(size_, 16), TensorType::kF16, TensorType::kF16),
        queries_(sizeof(float) * rows * tower.width),
        pages_(format_.bytes() * tower.heads * divide_up(rows, kPageSlots)) {}

  void store(Rows projected, int first, std::span<const Position> positions, ThreadPool& pool) {
    rope_.forget();
    rope_.prepare(tower_.rope, positions);
    pool.for_each(tower_.heads, [&](int head) {
      for (int row = 0; row < std::ssize(positions); ++row) store_head(projected[row] + head * size_, first, row, head);
    });
  }

  void attend(int first, int count, Rows out, cpu::Workspace& workspace) const {
    const int groups = divide_up(count, kQueriesInTask);
    workspace.pool.for_each(tower_.heads * groups, [&](int task, int thread) {
      const int head = task / groups;
      const int row = task % groups * kQueriesInTask;
      attend_head(head, first + row, std::min(kQueriesInTask, count - row), {out[row] + head * size_, out.stride},
                  workspace.of_thread[thread]);
    });
  }

 private:
  using Head = std::array<float, kernels::kMaxHeadSize>;

  size_t padded() const { return format_.head_size(); }
  float* query(int head, int row) const { return queries_.data<float>() + (size_t{1} * head * rows_ + row) * size_; }
  std::byte* page(int head, int row) const {
    return pages_.data() + (head * divide_up(rows_, kPageSlots) + row / kPageSlots) * format_.bytes();
  }

  void store_head(const float* projected, int first, int row, int head) const {
    const auto part = [&](int index) { return std::span(projected + index * tower_.width, size_); };
    rope_.place(part(0), {}, row, query(head, first + row));
    kernels::scale(std::span(query(head, first + row), size_), 1 / std::sqrt(static_cast<float>(size_)));
    Head key, value;
    for (Head* each : {&key, &value}) std::fill(each->begin() + size_, each->begin() + padded(), 0.0F);
    rope_.place(part(1), {}, row, key.data());
    std::ranges::copy(part(2), value.begin());
    format_.store({key.data(), padded()}, {value.data(), padded()}, page(head, first + row),
                  (first + row) % kPageSlots);
  }

  kernels::Activations read_queries(int head, int first, int count, cpu::Scratch& scratch) const {
    kernels::Activations queries{format_.key_kernel().format, format_.head_size(), count};
    queries.data = scratch.reserve(queries.bytes());
    Head floats{};
    for (int i = 0; i < count; ++i) {
      std::copy_n(query(head, first + i), size_, floats.begin());
      kernels::store_activations({floats.data(), padded()}, queries, i);
    }
    return queries;
  }

  void attend_head(int head, int first, int count, Rows out, cpu::Workspace::OfThread& scratch) const {
    const kernels::Activations queries = read_queries(head, first, count, scratch.bytes);
    const size_t work_floats = kernels::segment_scratch(kQueriesInTask, format_.head_size());
    float* work = scratch.floats.reserve<float>(work_floats + kQueriesInTask * padded());
    const Rows sums{work + work_floats, padded()};
    std::array<kernels::Softmax, kQueriesInTask> totals, softmaxes;
    std::array<kernels::Sight, kQueriesInTask> sights;
    std::array<const std::byte*, kSegment / kPageSlots> pages;
    for (int i = 0; i < count; ++i) std::fill_n(out[i], size_, 0.0F);
    for (int begin = 0; begin < rows_; begin += kSegment) {
      const int slots = std::min(kSegment, rows_ - begin);
      for (int slot = 0; slot < slots; slot += kPageSlots) pages[slot / kPageSlots] = page(head, begin + slot);
      sights.fill({0, slots, 0});
      kernels::attend({format_, pages, slots, queries, sights, work}, softmaxes.data(), sums.data);
      for (int i = 0; i < count; ++i) kernels::fold(totals[i], std::span(out[i], size_), softmaxes[i], sums[i]);
    }
    for (int i = 0; i < count; ++i) kernels::scale(std::span(out[i], size_), 1 / totals[i].weight);
  }

  const Tower& tower_;
  int rows_, size_;
  kernels::PageFormat format_;
  Memory queries_, pages_;
  cpu::RopeTable rope_;
};

class CpuTower final : public TowerRuntime {
 public:
  CpuTower(const Tower& tower, ThreadPool& pool) : tower_(tower), workspace_(pool) {}

  std::unique_ptr<Encoding> start(Patches patches) override;

  cpu::Workspace& workspace() { return workspace_; }

  void multiply(const Matrix& matrix, Rows input, int rows, Rows out, Rows residual = {}) {
    std::unique_ptr<Product>& product = products_[&matrix];
    if (!product) product = std::make_unique<Product>(matrix, workspace_);
    product->projection.run(workspace_, {input}, rows, {{out}}, residual);
  }

 private:
  struct Product {
    Product(const Matrix& matrix, cpu::Workspace& workspace) {
      projection.add(weights, matrix);
      weights.load(/*repack=*/true, workspace);
    }

    cpu::Weights weights;
    cpu::Projection projection;
  };

  const Tower& tower_;
  cpu::Workspace workspace_;
  std::map<const Matrix*, std::unique_ptr<Product>> products_;
};

class CpuEncoding final : public Encoding {
 public:
  CpuEncoding(const Tower& tower, CpuTower& runtime, Patches patches)
      : Encoding(tower, static_cast<int>(patches.positions.size()), kCpuSliceTokens),
        runtime_(runtime),
        pool_(runtime.workspace().pool),
        patches_(std::move(patches)),
        recall_(tower, rows_) {}

 private:
  struct Slice {
    int first, count;
    Rows x;
    float* result;
  };

  void run(const Op& op, int first, int count, float* result) override {
    const size_t width = tower_.width;
    const Slice slice{first, count, {&patches_.stream[first * width], width}, result};
    std::visit([&](const auto& each) { apply(each, slice); }, op);
  }

  void apply(const AddPixels& op, const Slice& slice) {
    const size_t width = op.matrix.inputs();
    runtime_.multiply(op.matrix, {&patches_.pixels[slice.first * width], width}, slice.count, slice.x, slice.x);
  }

  void apply(const Remember& op, const Slice& slice) {
    const Rows projected = Rows::in(hidden_, slice.count, op.matrix.outputs());
    runtime_.multiply(op.matrix, normed(op.norm, slice), slice.count, projected);
    recall_.store(projected, slice.first, std::span(patches_.positions).subspan(slice.first, slice.count), pool_);
  }

  void apply(const Attend& op, const Slice& slice) {
    const Rows attended = Rows::in(hidden_, slice.count, tower_.width);
    recall_.attend(slice.first, slice.count, attended, runtime_.workspace());
    runtime_.multiply(op.matrix, attended, slice.count, slice.x, slice.x);
  }

  void apply(const FeedForward& op, const Slice& slice) { perceive(op, slice, slice.x, slice.x); }

  void apply(const Merge& op, const Slice& slice) {
    perceive(op, slice, {slice.result, static_cast<size_t>(op.down.outputs())}, {});
  }

  void perceive(const Perceptron& op, const Slice& slice, Rows out, Rows residual) {
    const int rows = slice.count / (op.up.inputs() / tower_.width);
    const Rows hidden = Rows::in(hidden_, rows, op.up.outputs());
    runtime_.multiply(op.up, {normed(op.norm, slice).data, static_cast<size_t>(op.up.inputs())}, rows, hidden);
    pool_.for_each(rows, [&](int row, int thread) {
      apply_gelu(op.gelu, std::span(hidden[row], op.up.outputs()), runtime_.workspace().of_thread[thread].floats);
    });
    runtime_.multiply(op.down, hidden, rows, out, residual);
  }

  // With no gap between the rows.
  Rows normed(const LayerNorm& norm, const Slice& slice) {
    const size_t width = tower_.width;
    const Rows out{normed_.reserve<float>(slice.count * width), width};
    pool_.for_each(slice.count, [&](int row) { layer_norm({slice.x[row], width}, norm, out[row]); });
    return out;
  }

  CpuTower& runtime_;
  ThreadPool& pool_;
  Patches patches_;
  Recall recall_;
  cpu::Scratch normed_, hidden_;
};

std::unique_ptr<Encoding> CpuTower::start(Patches patches) {
  return std::make_unique<CpuEncoding>(tower_, *this, std::move(patches));
}

}  // namespace

std::unique_ptr<TowerRuntime> make_cpu_tower(const Tower& tower, ThreadPool& pool) {
  return std::make_unique<CpuTower>(tower, pool);
}

}  // namespace gallop::vision
