#include "backend/cpu/cpu_runtime.h"

#include <algorithm>
#include <format>

#include "backend/cpu/buffers.h"
#include "backend/cpu/step.h"
#include "base/text.h"

namespace gallop {
namespace cpu {
namespace {

bool is_recurrent(const Op& op) { return std::holds_alternative<DeltaNet>(op); }

// From there on, a row matters only if it has logits.
int first_op_after_state(const Program& program) {
  const auto needs_every_row = [](const Op& op) {
    return is_recurrent(op) || std::holds_alternative<Attention>(op) || std::holds_alternative<Embed>(op);
  };
  return static_cast<int>(std::ranges::find_last_if(program.ops, needs_every_row).begin() - program.ops.begin()) + 1;
}

class CpuRuntime final : public Runtime {
 public:
  CpuRuntime(Program program, const RuntimeOptions& options, ThreadPool& pool)
      : program_(std::move(program)),
        tail_(first_op_after_state(program_)),
        workspace_(pool),
        buffers_(program_),
        sequences_(options, std::ranges::none_of(program_.ops, is_recurrent)) {
    for (const Op& op : program_.ops) {
      steps_.push_back(std::visit([&](const auto& each) { return make_step(each, {weights_, options}); }, op));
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
    run(std::span(steps_).first(tail_), pass, pass.tokens.size());
    buffers_.compact(tail_, pass.rows_with_logits);
    run(std::span(steps_).subspan(tail_), pass, pass.rows_with_logits.size());
    return {buffers_.rows()[program_.logits.id].data, static_cast<size_t>(program_.logits.width)};
  }

  void commit(int sequence, std::span<const int> path) override { sequences_.commit(sequence, path); }
  int truncate(int sequence, int length) override { return sequences_.truncate(sequence, length); }

 private:
  void run(std::span<const std::unique_ptr<Step>> steps, const Pass& pass, size_t rows) {
    if (rows == 0) return;
    const Frame frame{pass, static_cast<int>(rows), buffers_.rows(), workspace_, rope_};
    for (const auto& step : steps) step->run(frame);
  }

  Program program_;
  int tail_;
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
