#include <algorithm>

#include "backend/cpu/step.h"
#include "kernels/elementwise.h"

namespace gallop::cpu {
namespace {

class EmbedStep final : public Step {
 public:
  EmbedStep(const Embed& op, Weights& weights) : op_(op), table_(weights.add_table(op.table.tensor)) {}

  void run(const Frame& frame) override {
    frame.workspace.pool.for_each(frame.rows, [&](int row, int thread) {
      const std::span out(frame[op_.out][row], op_.out.width);
      table_.read_row(frame.pass.tokens[row], out, frame.workspace.of_thread[thread].bytes);
      for (const float factor : op_.table.scales) kernels::scale(out, factor);
      if (const auto& fold = op_.table.fold) {
        kernels::hadamard(out, fold->block);
        std::ranges::transform(out, fold->signs, out.begin(), std::multiplies());
      }
    });
  }

 private:
  const Embed& op_;
  const TiledMatrix& table_;
};

class ProjectStep final : public Step {
 public:
  ProjectStep(const Project& op, Weights& weights) : op_(op), projection_(op.input.norm), out_(op.out.size()) {
    for (const Matrix& matrix : op.matrices) projection_.add(weights, matrix);
  }

  void run(const Frame& frame) override {
    std::ranges::transform(op_.out, out_.begin(), [&](Value value) { return frame[value]; });
    projection_.run(frame.workspace, frame[op_.input], frame.rows, out_, op_.residual ? frame[*op_.residual] : Rows());
  }

 private:
  const Project& op_;
  Projection projection_;
  std::vector<Rows> out_;
};

}  // namespace

std::unique_ptr<Step> make_step(const Embed& op, const StepContext& context) {
  return std::make_unique<EmbedStep>(op, context.weights);
}

std::unique_ptr<Step> make_step(const Project& op, const StepContext& context) {
  return std::make_unique<ProjectStep>(op, context.weights);
}

}  // namespace gallop::cpu
