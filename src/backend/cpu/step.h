#pragma once

#include <deque>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "backend/cpu/cache.h"
#include "backend/cpu/projection.h"
#include "backend/cpu/sequences.h"
#include "backend/cpu/weights.h"
#include "backend/cpu/workspace.h"
#include "backend/program.h"

namespace gallop::cpu {

// A pass, on its way through the ops.
struct Frame {
  const Pass& pass;
  int rows;  // After the last op with state, only those with logits.
  std::span<const Rows> values;
  Workspace& workspace;
  RopeTable& rope;
  bool only_logits_follow = false;  // The op may then leave the results of other rows out.

  Rows operator[](Value value) const { return values[value.id]; }
  InputRows operator[](const Input& input) const {
    return {(*this)[input.value], input.gate ? (*this)[*input.gate] : Rows()};
  }
};

// An op, ready to run, with whatever it remembers of the sequences. The op must outlive it.
class Step {
 public:
  virtual ~Step() = default;
  virtual void run(const Frame& frame) = 0;
};

// Where each layer keeps its part of a page, or of a sequence's state.
struct StateLayout {
  std::deque<Cache> caches;
  size_t state_floats = 0;

  size_t page_bytes() const { return caches.empty() ? 0 : caches.back().end(); }
  const Cache& add_cache(const AttentionParams& params, const RuntimeOptions& options) {
    return caches.emplace_back(params, options, page_bytes());
  }
  // Returns their offset, which starts a cache line.
  size_t add_state(size_t floats) { return std::exchange(state_floats, state_floats + round_up<size_t>(floats, 16)); }
};

struct StepContext {
  Weights& weights;
  const RuntimeOptions& options;
  StateLayout& layout;
  std::deque<const Cache*>& remembered;  // Waiting for their Attention.
};

std::unique_ptr<Step> make_step(const Embed& op, const StepContext& context);
std::unique_ptr<Step> make_step(const Receive& op, const StepContext& context);
std::unique_ptr<Step> make_step(const Join& op, const StepContext& context);
std::unique_ptr<Step> make_step(const ChainConvolution& op, const StepContext& context);
std::unique_ptr<Step> make_step(const Remember& op, const StepContext& context);
std::unique_ptr<Step> make_step(const Project& op, const StepContext& context);
std::unique_ptr<Step> make_step(const Attention& op, const StepContext& context);
std::unique_ptr<Step> make_step(const DeltaNet& op, const StepContext& context);
std::unique_ptr<Step> make_step(const Experts& op, const StepContext& context);

}  // namespace gallop::cpu
