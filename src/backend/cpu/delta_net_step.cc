#include <algorithm>
#include <array>
#include <cmath>

#include "backend/cpu/step.h"
#include "base/error.h"
#include "kernels/delta_rule.h"
#include "kernels/elementwise.h"

namespace gallop::cpu {
namespace {

using kernels::DeltaStep;

constexpr int kMaxTaps = 16;

// Drafts leave a sequence's state alone. Their inputs go on a tape instead, from which the next pass replays those that
// were accepted, with the same arithmetic.
class DeltaNetStep final : public Step {
 public:
  DeltaNetStep(const DeltaNet& op, const StepContext& context)
      : op_(op),
        params_(op.params),
        size_(params_.head_size),
        channels_(op.mixed.width),
        offset_(context.layout.add_state(state_floats())),
        tapes_(context.options.sequences),
        convolution_(params_.convolution.size()) {
    if (params_.taps > kMaxTaps) fail("the convolution has {} taps, and the limit is {}", params_.taps, kMaxTaps);
    for (int channel = 0; channel < channels_; ++channel) {
      for (int tap = 0; tap < params_.taps; ++tap) {
        convolution_[(channel / size_ * params_.taps + tap) * size_ + channel % size_] =
            params_.convolution[channel * params_.taps + tap];
      }
    }
    for (Memory& tape : tapes_) tape = Memory(sizeof(float) * kMaxDrafts * tape_floats());
  }

  void run(const Frame& frame) override {
    const std::span lanes = frame.pass.lanes;
    const Rows convolved = Rows::in(frame.workspace.shared[0], frame.rows, channels_);
    const int slices = channels_ / size_;
    frame.workspace.pool.for_each(static_cast<int>(lanes.size()) * slices, [&](int task) {
      convolve(lanes[task / slices], task % slices, frame[op_.mixed], convolved);
    });
    const int heads = params_.value_heads;
    frame.workspace.pool.for_each(static_cast<int>(lanes.size()) * heads, [&](int task, int thread) {
      recur(frame, lanes[task / heads], task % heads, convolved, frame.workspace.of_thread[thread].floats);
    });
  }

 private:
  // A sequence's state has each head's matrix, and the convolution's last inputs for each slice of `size_` channels.
  // For each draft, its tape has the input and then each head's key, update and decay.
  size_t matrix_floats() const { return size_t{1} * size_ * size_; }
  size_t history_floats() const { return size_t{1} * (params_.taps - 1) * size_; }
  size_t state_floats() const { return params_.value_heads * matrix_floats() + channels_ / size_ * history_floats(); }
  size_t entry_floats() const { return Rows::stride_for(size_t{2} * size_); }
  size_t tape_floats() const { return channels_ + params_.value_heads * entry_floats(); }

  float* memory(const Lane& lane) const { return lane.state + offset_; }
  float* taped_input(const Lane& lane, int draft) const {
    return tapes_[lane.sequence].data<float>() + draft * tape_floats();
  }
  float* taped_key(const Lane& lane, int draft, int head) const {
    return taped_input(lane, draft) + channels_ + head * entry_floats();
  }

  static bool is_fresh(const Lane& lane) { return lane.start == std::ssize(lane.accepted); }

  void convolve(const Lane& lane, int slice, Rows inputs, Rows convolved) const {
    const int column = slice * size_;
    const int earlier = params_.taps - 1;
    const std::span history(memory(lane) + params_.value_heads * matrix_floats() + slice * history_floats(),
                            history_floats());
    const auto remember = [&](const float* input) {
      if (earlier > 0) std::copy_n(input + column, size_, std::shift_left(history.begin(), history.end(), size_));
    };
    // `draft` is the newest input after the history, or -1.
    const auto write = [&](int row, int draft) {
      std::array<const float*, kMaxTaps> taps;
      int tap = earlier;
      taps[tap--] = inputs[row] + column;
      for (; tap >= 0 && draft >= 0; draft = lane.parents[draft]) taps[tap--] = taped_input(lane, draft) + column;
      for (int age = earlier - 1; tap >= 0; --age) taps[tap--] = &history[age * size_];
      const std::span out(convolved[row] + column, size_);
      kernels::convolve(std::span(taps).first(params_.taps), &convolution_[column * params_.taps], out);
      if (slice < 2 * params_.key_heads) kernels::l2_norm(out, params_.epsilon);
    };

    if (is_fresh(lane)) std::ranges::fill(history, 0.0F);
    for (const int draft : lane.accepted) remember(taped_input(lane, draft));
    for (int row = lane.first_row; row < lane.first_row + lane.certain; ++row) {
      write(row, -1);
      remember(inputs[row]);
    }
    for (int draft = lane.old_drafts; draft < lane.drafts(); ++draft) {
      const int row = lane.row_of_draft(draft);
      std::copy_n(inputs[row] + column, size_, taped_input(lane, draft) + column);
      write(row, lane.parents[draft]);
    }
  }

  DeltaStep replay_of(const Lane& lane, int draft, int head) const {
    float* key = taped_key(lane, draft, head);
    return {0, 0, key[2 * size_], key, key + size_};
  }

  DeltaStep step_of(const Frame& frame, int row, int head, Rows convolved, float* update) const {
    const float alpha = frame[op_.alpha][row][head] + params_.alpha_bias[head];
    const float softplus = alpha > 20 ? alpha : std::log1p(std::exp(alpha));
    const float* query = convolved[row] + head % params_.key_heads * size_;
    return {.decay = std::exp(params_.decay[head] * softplus),
            .key = query + params_.key_heads * size_,
            .update = update,
            .query = query,
            .value = convolved[row] + (2 * params_.key_heads + head) * size_,
            .beta = 1 / (1 + std::exp(-frame[op_.beta][row][head])),
            .out = frame[op_.out][row] + head * size_};
  }

  // Calls `visit(draft, from, to)` depth first, for the drafts below `parent`, whose state is `state`. The last child
  // takes over its parent's copy.
  template <class Visit>
  static void walk(std::span<const int> parents, int parent, int state, const Visit& visit) {
    const auto has_child_after = [&](int node, int after) {
      return std::ranges::contains(parents.subspan(after + 1), node);
    };
    for (int draft = parent + 1; draft < std::ssize(parents); ++draft) {
      if (parents[draft] != parent) continue;
      if (!has_child_after(draft, draft)) {
        visit(draft, state, kernels::kNoState);
        continue;
      }
      const int copy = state == 0 || has_child_after(parent, draft) ? state + 1 : state;
      visit(draft, state, copy);
      walk(parents, draft, copy, visit);
    }
  }

  void recur(const Frame& frame, const Lane& lane, int head, Rows convolved, Scratch& scratch) const {
    float* state = memory(lane) + head * matrix_floats();
    float* update = scratch.reserve<float>(size_ + kMaxDrafts * kernels::delta_copy_size(size_));
    std::array<DeltaStep, kMaxPassRows + kMaxDrafts> steps;
    size_t count = 0;
    const auto run_steps = [&] {
      kernels::run_delta_rule(std::span(steps).first(std::exchange(count, 0)), size_, state, update + size_);
    };

    if (is_fresh(lane)) std::fill_n(state, matrix_floats(), 0.0F);
    for (const int draft : lane.accepted) steps[count++] = replay_of(lane, draft, head);
    run_steps();  // Before the tape is overwritten.
    for (int i = 0; i < lane.certain; ++i) steps[count++] = step_of(frame, lane.first_row + i, head, convolved, update);
    walk(lane.parents, -1, 0, [&](int draft, int from, int to) {
      DeltaStep step = replay_of(lane, draft, head);
      if (draft >= lane.old_drafts) {
        step = step_of(frame, lane.row_of_draft(draft), head, convolved, step.update);
        std::copy_n(step.key, size_, taped_key(lane, draft, head));
        taped_key(lane, draft, head)[2 * size_] = step.decay;
      }
      step.from = from;
      step.to = to;
      steps[count++] = step;
    });
    run_steps();
  }

  const DeltaNet& op_;
  const DeltaNetParams& params_;
  int size_;
  int channels_;
  size_t offset_;
  std::vector<Memory> tapes_;
  std::vector<float> convolution_;  // By slice, tap and channel.
};

}  // namespace

std::unique_ptr<Step> make_step(const DeltaNet& op, const StepContext& context) {
  return std::make_unique<DeltaNetStep>(op, context);
}

}  // namespace gallop::cpu
