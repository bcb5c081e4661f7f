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

// From there on, a row matters only if it has logits.
int start_of_tail(const Program& program, bool with_features) {
  const auto needs_every_row = [&](const Op& op) {
    if (const auto* join = std::get_if<Join>(&op)) return with_features && join->out.id == program.features->id;
    return !std::holds_alternative<Project>(op) && !std::holds_alternative<Experts>(op);
  };
  return static_cast<int>(std::ranges::find_last_if(program.ops, needs_every_row).begin() - program.ops.begin()) + 1;
}

class CpuRuntime final : public Runtime {
 public:
  CpuRuntime(Program program, const RuntimeOptions& options, ThreadPool& pool)
      : program_(std::move(program)),
        tail_(start_of_tail(program_, false)),
        tail_with_features_(start_of_tail(program_, program_.features.has_value())),
        on_op_(options.on_op),
        workspace_(pool),
        buffers_(program_),
        steps_(make_steps(options)),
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
    const Pass& pass = sequences_.begin(branches);
    rope_.forget();
    Logits result{buffers_.rows()[program_.logits.id].data, static_cast<size_t>(program_.logits.width)};
    const int reading = program_.reading_ops;
    if (reading > 0 && pass.rows_with_logits.empty()) {
      run(0, reading, pass, pass.tokens.size());
      return result;
    }
    const bool with_features = program_.features && std::ranges::any_of(branches, &Branch::wants_features);
    const int tail = with_features ? tail_with_features_ : tail_;
    run(reading, tail, pass, pass.tokens.size());
    buffers_.compact(tail, pass.rows_with_logits);
    run(tail, static_cast<int>(steps_.size()), pass, pass.rows_with_logits.size());
    if (with_features) {
      result.feature_data = buffers_.rows()[program_.features->id].data;
      result.feature_width = program_.features->width;
    }
    return result;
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
  std::vector<std::unique_ptr<Step>> make_steps(const RuntimeOptions& options) {
    std::vector<std::unique_ptr<Step>> steps;
    steps.reserve(program_.ops.size());
    std::deque<const Cache*> remembered;
    const StepContext context{weights_, options, layout_, remembered};
    for (const Op& op : program_.ops) {
      steps.push_back(std::visit([&](const auto& each) { return make_step(each, context); }, op));
    }
    return steps;
  }

  // A pass of no rows, through the ops that have state.
  void take_in_accepted(int sequence) {
    const Pass& pass = sequences_.begin({{Branch{sequence}}});
    if (pass.lanes.front().accepted.empty()) return;
    for (const Cache& cache : layout_.caches) cache.store(pass, {}, {}, rope_, workspace_.pool);
    for (const auto [op, step] : std::views::zip(program_.ops, steps_)) {
      if (is_recurrent(op)) step->run({pass, 0, buffers_.rows(), workspace_, rope_});
    }
  }

  void run(int first, int end, const Pass& pass, size_t rows) {
    for (int step = first; step < end && rows > 0; ++step) {
      const Frame frame{pass, static_cast<int>(rows), buffers_.rows(), workspace_, rope_, step == end - 1};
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
  return std::make_unique<cpu::CpuRuntime>(std::move(program), options, pool);
}

}  // namespace gallop
