#pragma once

#include <deque>
#include <memory>
#include <span>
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
  // With the context full.
  virtual size_t state_bytes() const { return 0; }
};

struct StepContext {
  Weights& weights;
  const RuntimeOptions& options;
  std::deque<std::shared_ptr<Cache>>& remembered;  // Waiting for their Attention.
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
