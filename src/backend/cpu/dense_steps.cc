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
      if (const std::span given = frame.pass.embeddings[row]; !given.empty()) {
        std::ranges::copy(given, out.begin());
        return;
      }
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

class ReceiveStep final : public Step {
 public:
  explicit ReceiveStep(const Receive& op) : op_(op) {}

  void run(const Frame& frame) override {
    const size_t width = op_.out.width;
    for (const Lane& lane : frame.pass.lanes) {
      for (int i = 0; i < lane.rows(); ++i) {
        std::ranges::copy(lane.inputs.subspan(i * width, width), frame[op_.out][lane.first_row + i]);
      }
    }
  }

 private:
  const Receive& op_;
};

class JoinStep final : public Step {
 public:
  explicit JoinStep(const Join& op) : op_(op) {}

  void run(const Frame& frame) override {
    frame.workspace.pool.for_each(frame.rows, [&](int row) {
      float* out = frame[op_.out][row];
      for (const Input& part : op_.parts) {
        const std::span values = read_input(frame[part], part.norm, row, 0, part.value.width, out);
        if (values.data() != out) std::ranges::copy(values, out);
        out += values.size();
      }
    });
  }

 private:
  const Join& op_;
};

class ChainConvolutionStep final : public Step {
 public:
  explicit ChainConvolutionStep(const ChainConvolution& op) : op_(op) {}

  void run(const Frame& frame) override {
    frame.workspace.pool.for_each(frame.rows, [&](int row) {
      const Lane& lane = *std::prev(std::ranges::upper_bound(frame.pass.lanes, row, {}, &Lane::first_row));
      const int width = op_.out.width;
      float* out = frame[op_.out][row];
      op_.residual ? std::copy_n(frame[*op_.residual][row], width, out) : std::fill_n(out, width, 0.0F);
      for (int tap = 0; tap < op_.taps() && row - tap >= lane.first_row; ++tap) {
        const float* input = frame[op_.input][row - tap];
        const float* base = &op_.base[size_t{1} * tap * width];
        const float* shift = frame[op_.shifts][row] + op_.first_shift + tap * op_.groups();
        for (int first = 0; first < width; first += op_.group_size, ++shift) {
          for (int i = first; i < first + op_.group_size; ++i) out[i] += (base[i] + *shift) * input[i];
        }
      }
    });
  }

 private:
  const ChainConvolution& op_;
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

std::unique_ptr<Step> make_step(const Receive& op, const StepContext& /*context*/) {
  return std::make_unique<ReceiveStep>(op);
}

std::unique_ptr<Step> make_step(const Join& op, const StepContext& /*context*/) {
  return std::make_unique<JoinStep>(op);
}

std::unique_ptr<Step> make_step(const ChainConvolution& op, const StepContext& /*context*/) {
  return std::make_unique<ChainConvolutionStep>(op);
}

std::unique_ptr<Step> make_step(const Project& op, const StepContext& context) {
  return std::make_unique<ProjectStep>(op, context.weights);
}

}  // namespace gallop::cpu
