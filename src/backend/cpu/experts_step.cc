#include <algorithm>
#include <cmath>
#include <numeric>

#include "backend/cpu/step.h"
#include "base/ranges.h"
#include "kernels/elementwise.h"
#include "kernels/select.h"

namespace gallop::cpu {
namespace {

// The rows that chose the same expert go through it together, so that it is read once.
class ExpertsStep final : public Step {
 public:
  ExpertsStep(const Experts& op, Weights& weights)
      : op_(op), weights_(op.weights), dense_(op.input.norm), gate_up_(op.input.norm) {
    const int hidden = weights_.down.inputs();
    dense_.add(weights, weights_.router);
    if (const auto& shared = weights_.shared) {
      for (const Matrix* matrix : {&shared->router, &shared->gate, &shared->up}) dense_.add(weights, *matrix);
      shared_down_.add(weights, shared->down);
    }
    gate_up_.add(weights, weights_.gate, RowRange{0, hidden});
    gate_up_.add(weights, weights_.up, RowRange{weights_.joined_gate_up ? hidden : 0, hidden});
    down_.add(weights, weights_.down);
  }

  void run(const Frame& frame) override {
    Workspace& workspace = frame.workspace;
    const int width = op_.out.width;
    const Rows scores = Rows::in(workspace.shared[0], frame.rows, weights_.router.outputs() + 1);
    const Rows shared_scores{scores.data + weights_.router.outputs(), scores.stride};
    const Rows shared_out = Rows::in(workspace.shared[1], frame.rows, width);
    const auto [shared_gates, shared_ups] =
        hidden_rows(workspace, frame.rows, weights_.shared ? weights_.shared->down.inputs() : 0);
    dense_.run(workspace, frame[op_.input], frame.rows, {{scores, shared_scores, shared_gates, shared_ups}});
    if (weights_.shared) shared_down_.run(workspace, {shared_ups, shared_gates}, frame.rows, {{shared_out}});

    route(workspace.pool, scores, frame.rows);
    const int uses = frame.rows * weights_.used;
    const auto [gates, ups] = hidden_rows(workspace, uses, weights_.down.inputs());
    const Rows results = Rows::in(workspace.shared[4], uses, width);
    InputRows input = frame[op_.input];
    input.picked = row_of_use_;
    gate_up_.run(workspace, input, groups_, {{gates, ups}});
    down_.run(workspace, {ups, gates}, groups_, {{results}});

    workspace.pool.for_each(frame.rows, [&](int row) {
      const std::span out(frame[op_.out][row], width);
      std::copy_n(frame[op_.residual][row], width, out.begin());
      for (int choice = row * weights_.used; choice < (row + 1) * weights_.used; ++choice) {
        kernels::blend(out, 1, results[use_of_choice_[choice]], choices_[choice].logit);
      }
      if (weights_.shared) kernels::blend(out, 1, shared_out[row], 1 / (1 + std::exp(-*shared_scores[row])));
    });
  }

 private:
  static std::pair<Rows, Rows> hidden_rows(Workspace& workspace, int rows, int width) {
    return {Rows::in(workspace.shared[2], rows, width), Rows::in(workspace.shared[3], rows, width)};
  }

  void choose(std::span<const float> scores, std::span<Candidate> chosen) const {
    if (!kernels::all_finite(scores)) return static_cast<void>(std::ranges::fill(chosen, Candidate{0, NAN}));
    kernels::top_k(scores, chosen);
    kernels::to_shares(chosen);
  }

  void route(ThreadPool& pool, Rows scores, int rows) {
    const size_t used = weights_.used;
    choices_.resize(rows * used);
    pool.for_each(rows, [&](int row) {
      choose(std::span(scores[row], weights_.router.outputs()), std::span(choices_).subspan(row * used, used));
    });
    next_use_.assign(weights_.router.outputs(), 0);
    for (const Candidate& choice : choices_) ++next_use_[choice.token];
    groups_.clear();
    for (int first = 0; auto [expert, count] : enumerate(next_use_)) {
      if (count > 0) groups_.push_back({static_cast<int>(expert), first, count});
      first += std::exchange(count, first);
    }
    use_of_choice_.resize(choices_.size());
    row_of_use_.resize(choices_.size());
    for (size_t choice = 0; choice < choices_.size(); ++choice) {
      use_of_choice_[choice] = next_use_[choices_[choice].token]++;
      row_of_use_[use_of_choice_[choice]] = static_cast<int>(choice / used);
    }
  }

  const Experts& op_;
  const ExpertWeights& weights_;
  Projection dense_;  // The routers, and the first half of the shared expert.
  Projection shared_down_, gate_up_, down_;
  std::vector<Candidate> choices_;  // Each row's experts, with their weights.
  // A use is a choice, in the order of the experts.
  std::vector<int> next_use_, use_of_choice_, row_of_use_;
  std::vector<RowGroup> groups_;
};

}  // namespace

std::unique_ptr<Step> make_step(const Experts& op, const StepContext& context) {
  return std::make_unique<ExpertsStep>(op, context.weights);
}

}  // namespace gallop::cpu
