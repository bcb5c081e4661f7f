#include "backend/cpu/cpu_runtime.h"

#include <algorithm>
#include <format>
#include <ranges>

#include "backend/cpu/buffers.h"
#include "backend/cpu/step.h"
#include "base/log.h"
#include "base/stopwatch.h"

namespace gallop {
namespace cpu {
namespace {

bool is_recurrent(const Op& op) { return std::holds_alternative<DeltaNet>(op); }

class CpuRuntime final : public PartialRuntime {
 public:
  CpuRuntime(Program program, const std::vector<bool>& chosen, const RuntimeOptions& options, ThreadPool& pool)
      : program_(std::move(program)),
        tail_(start_of_tail(program_, false)),
        tail_with_features_(start_of_tail(program_, program_.features.has_value())),
        on_op_(options.on_op),
        workspace_(pool),
        buffers_(program_),
        steps_(make_steps(chosen, options)),
        memory_{std::format("cpu {} {} {}", kernels::instruction_set(), type_info(options.key_type).name,
                            type_info(options.value_type).name),
                BlockPool(layout_.page_bytes()), BlockPool(layout_.state_floats * sizeof(float))},
        sequences_(options, memory_) {
    weights_.load(options.repack, workspace_);
    if (options.lock_weights && !weights_.lock()) log::warning("cannot lock the weights in memory; raise `ulimit -l`");
  }

  bool takes_forks() const override { return true; }

  std::vector<std::string> describe() const override {
    std::vector lines = {
        std::format("CPU, {} kernels, {} threads", kernels::instruction_set(), workspace_.pool.size())};
    lines.append_range(weights_.describe());
    return lines;
  }

  Logits verify(std::span<const Branch> branches) override {
    begin(branches);
    const Pass& pass = sequences_.pass();
    const int reading = program_.reading_ops;
    if (reading > 0 && pass.rows_with_logits.empty()) {
      run_steps(0, reading, pass.tokens.size(), true);
      return {};
    }
    const bool with_features = program_.features && std::ranges::any_of(branches, &Branch::wants_features);
    const int tail = with_features ? tail_with_features_ : tail_;
    run_steps(reading, tail, pass.tokens.size(), true);
    keep_rows(tail, pass.rows_with_logits);
    run_steps(tail, static_cast<int>(steps_.size()), pass.rows_with_logits.size(), true);
    Logits result{whole_rows(program_.logits, pass.rows_with_logits.size()), size_t{1} * program_.logits.width};
    if (with_features) {
      result.feature_values = whole_rows(*program_.features, pass.tokens.size());
      result.feature_width = program_.features->width;
    }
    return result;
  }

  void begin(std::span<const Branch> branches) override {
    sequences_.begin(branches);
    rope_.forget();
  }

  void run(int first, int end, size_t rows) override { run_steps(first, end, rows, false); }
  void keep_rows(int next_op, std::span<const int> kept) override { buffers_.compact(next_op, kept); }
  std::span<float> row(Value value, int index) override {
    return {buffers_.rows()[value.id][index], size_t{1} * value.width};
  }

  void commit(int sequence, std::span<const int> path) override { sequences_.commit(sequence, path); }
  int truncate(int sequence, int length) override { return sequences_.truncate(sequence, length); }

  const SnapshotMemory& memory() const override { return memory_; }

  Snapshot save(int sequence) override {
    take_in_accepted(sequence);
    return sequences_.save(sequence);
  }

  void restore(int sequence, const Snapshot& snapshot) override { sequences_.restore(sequence, snapshot); }

 private:
  std::vector<std::unique_ptr<Step>> make_steps(const std::vector<bool>& chosen, const RuntimeOptions& options) {
    std::vector<std::unique_ptr<Step>> steps;
    steps.reserve(program_.ops.size());
    std::deque<const Cache*> remembered;
    const StepContext context{weights_, options, layout_, remembered};
    for (const Op& op : program_.ops) {
      const auto make = [&](const auto& each) { return make_step(each, context); };
      steps.push_back(chosen[steps.size()] ? std::visit(make, op) : nullptr);
    }
    return steps;
  }

  // A pass of no rows, through the ops that have state.
  void take_in_accepted(int sequence) {
    const Pass& pass = sequences_.begin({{Branch{sequence}}});
    if (pass.lanes.front().accepted.empty()) return;
    for (const Cache& cache : layout_.caches) cache.store(pass, {}, {}, rope_, workspace_.pool);
    for (const auto [op, step] : std::views::zip(program_.ops, steps_)) {
      if (step && is_recurrent(op)) step->run({pass, 0, buffers_.rows(), workspace_, rope_});
    }
  }

  // The rows of a result lie back to back.
  std::span<const float> whole_rows(Value result, size_t rows) { return {row(result, 0).data(), rows * result.width}; }

  void run_steps(int first, int end, size_t rows, bool only_logits_follow) {
    for (int step = first; step < end && rows > 0; ++step) {
      const Frame frame{sequences_.pass(),
                        static_cast<int>(rows),
                        buffers_.rows(),
                        workspace_,
                        rope_,
                        only_logits_follow && step == end - 1};
      const Stopwatch stopwatch;
      steps_[step]->run(frame);
      if (on_op_) on_op_(program_.ops[step], stopwatch.elapsed_ms());
    }
  }

  Program program_;
  int tail_, tail_with_features_;
  decltype(RuntimeOptions::on_op) on_op_;
  Workspace workspace_;
  Weights weights_;
  Buffers buffers_;
  StateLayout layout_;
  std::vector<std::unique_ptr<Step>> steps_;
  SnapshotMemory memory_;
  Sequences sequences_;
  RopeTable rope_;
};

}  // namespace
}  // namespace cpu

std::unique_ptr<Runtime> make_cpu_runtime(Program program, const RuntimeOptions& options, ThreadPool& pool) {
  const std::vector<bool> all(program.ops.size(), true);
  return make_partial_cpu_runtime(std::move(program), all, options, pool);
}

std::unique_ptr<PartialRuntime> make_partial_cpu_runtime(Program program, const std::vector<bool>& chosen,
                                                         const RuntimeOptions& options, ThreadPool& pool) {
  return std::make_unique<cpu::CpuRuntime>(std::move(program), chosen, options, pool);
}

}  // namespace gallop
