#include "backend/cpu/cpu_runtime.h"

#include <algorithm>
#include <format>

#include "backend/cpu/buffers.h"
#include "backend/cpu/step.h"
#include "base/stopwatch.h"
#include "base/text.h"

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
        sequences_(options, std::ranges::none_of(program_.ops, is_recurrent)) {
    std::deque<std::shared_ptr<Cache>> remembered;
    for (const Op& op : program_.ops) {
      steps_.push_back(
          std::visit([&](const auto& each) { return make_step(each, {weights_, options, remembered}); }, op));
    }
    weights_.load(options.repack, workspace_);
  }

  bool takes_forks() const override { return true; }

  std::vector<std::string> describe() const override {
    size_t state_bytes = 0;
    for (const auto& step : steps_) state_bytes += step->state_bytes();
    std::vector lines = {
        std::format("CPU, {} kernels, {} threads", kernels::instruction_set(), workspace_.pool.size())};
    lines.append_range(weights_.describe());
    lines.push_back(std::format("cache and state: up to {}, taken as the context grows", format_bytes(state_bytes)));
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

 private:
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
  Sequences sequences_;
  RopeTable rope_;
  std::vector<std::unique_ptr<Step>> steps_;
};

}  // namespace
}  // namespace cpu

std::unique_ptr<Runtime> make_cpu_runtime(Program program, const RuntimeOptions& options, ThreadPool& pool) {
  return std::make_unique<cpu::CpuRuntime>(std::move(program), options, pool);
}

}  // namespace gallop
