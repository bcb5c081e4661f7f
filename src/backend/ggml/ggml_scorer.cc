#include <algorithm>
#include <array>
#include <tuple>

#include "backend/ggml/plan_cache.h"
#include "backend/ggml/results.h"
#include "backend/scorer.h"

namespace gallop {
namespace ggml {
namespace {

constexpr int kScorerShortlist = 64;
constexpr int kTableStep = 4096;

class GgmlScorer final : public Scorer {
 public:
  GgmlScorer(const Head& head, TensorType type, int most_rows, DevicePtr device)
      : head_(head),
        device_(std::move(device)),
        store_(*device_, GGML_BACKEND_BUFFER_USAGE_WEIGHTS, 1),
        table_(store_.add_zeros(to_ggml(type), head.matrix.inputs(), most_rows)),
        weights_(*device_, 8),
        arena_(*device_),
        results_(*device_, std::min(most_rows, kTableStep), kScorerShortlist) {
    store_.allocate();
  }

  int size() const override { return size_; }

  void resize(int rows) override {
    size_ = rows;
    sent_ = std::min(sent_, rows);
    unsent_.resize((size_ - sent_) * table_->nb[1]);
  }

  void set_row(int row, const std::byte* blocks) override {
    std::copy_n(blocks, table_->nb[1], &unsent_[(row - sent_) * table_->nb[1]]);
  }

  Logits score(const Logits& results, int rows) override {
    upload<std::byte>(table_, std::exchange(unsent_, {}), std::exchange(sent_, size_) * table_->nb[1]);
    const Plan& plan =
        plan_for({rows, results.vocabulary, std::min<int64_t>(round_up(size_, kTableStep), table_->ne[1])});
    input_.point_at(plan.input);
    input_.write(0, results.values.first(rows * results.vocabulary));
    device_->run(plan.graph);
    return results_.read(plan.results, rows);
  }

 private:
  using Shape = std::tuple<int, size_t, int64_t>;  // The rows, their width, and the outputs.
  struct Plan {
    Graph graph{64};
    Node input = nullptr;
    Results::Nodes results;
  };

  const Plan& plan_for(const Shape& shape) {
    if (const Plan* known = plans_.find(shape)) return *known;
    const auto [rows, width, outputs] = shape;
    Plan plan;
    Builder builder(plan.graph, weights_);
    plan.input = ggml_new_tensor_2d(builder.context, GGML_TYPE_F32, static_cast<int64_t>(width), rows);
    ggml_set_input(plan.input);
    Node x = ggml_cont(builder.context,
                       ggml_view_2d(builder.context, plan.input, table_->ne[0], rows, plan.input->nb[1], 0));
    const std::array planes = {builder.rows_of(table_, 0, outputs)};
    plan.results = results_.add(
        builder, builder.spoiled_by(builder.product(head_.matrix, planes, builder.normed(x, head_.norm)), x));
    ThreadPool alone(1);
    weights_.allocate(alone);
    const std::array tenants = {Tenant{plan.graph, arena_}};
    return plans_.add(shape, std::move(plan), tenants);
  }

  const Head& head_;
  DevicePtr device_;
  TensorStore store_;
  Node table_;
  Weights weights_;
  Arena arena_;
  Results results_;
  TensorFloats input_;
  PlanCache<Shape, Plan> plans_;
  int size_ = 0, sent_ = 0;
  std::vector<std::byte> unsent_;
};

}  // namespace
}  // namespace ggml

std::unique_ptr<Scorer> make_ggml_scorer(const Head& head, TensorType type, int most_rows, DevicePtr device) {
  return std::make_unique<ggml::GgmlScorer>(head, type, most_rows, std::move(device));
}

}  // namespace gallop
