#pragma once

#include <cstdint>
#include <map>
#include <span>

#include "engine/cost_curve.h"

namespace gallop {

// What a pass must carry, drafts aside.
struct Load {
  int rows = 0;
  int replies = 0;      // The rows that yield a token.
  int64_t context = 0;  // Tokens in the cache, over the sequences of the pass.
};

// Decides how many drafts a pass verifies. A draft is worth its row if the tokens it is expected to add would take
// longer to come by at the current pace. It reads no clock.
class Planner {
 public:
  struct Plan {
    int drafts = 0;
    double tokens = 0;  // Expected, from the drafts.
    double gain = 0;    // The same, less the tokens that the drafts' time would have brought.
  };

  explicit Planner(const CostCurve& curve) : curves_{{0, curve}}, last_plain_ms_(curve.ms(1)) {}

  // `reaches` are the chances of the candidates, in falling order.
  Plan plan(const Load& load, std::span<const float> reaches) const;
  // Whether this pass should have no drafts, to keep the cost of a plain step known.
  bool wants_plain_step(const Load& load) const;

  double plain_ms(const Load& load) const { return curve_for(load).ms(load.rows); }
  double tokens_per_ms(const Load& load) const { return speedup() * load.replies / plain_ms(load); }

  // `step_ms` includes drafting and sampling.
  void record(const Load& load, const Plan& plan, double pass_ms, double step_ms);

 private:
  const CostCurve& curve_for(const Load& load) const;
  double speedup() const;

  std::map<int, CostCurve> curves_;  // For each doubling of the context that has been seen.
  // Fading sums over the latest steps, in plain steps: the time that they were worth, and the time that they took.
  double worth_ = 1.5, taken_ = 1;
  int steps_since_plain_ = 0;
  double last_plain_ms_;  // Of one row, as it was thought to be after the last plain step.
};

}  // namespace gallop
