#include "engine/planner.h"

#include <algorithm>
#include <bit>

namespace gallop {
namespace {

constexpr double kFading = 0.9;
constexpr int kLeastStepsApart = 4;
constexpr double kAlarmingRise = 1.4;

int context_class(const Load& load) { return std::bit_width(static_cast<uint64_t>(load.context) / 1024); }

}  // namespace

const CostCurve& Planner::curve_for(const Load& load) const {
  return std::prev(curves_.upper_bound(context_class(load)))->second;
}

double Planner::speedup() const { return std::max(1.0, worth_ / taken_); }

Planner::Plan Planner::plan(const Load& load, std::span<const float> reaches) const {
  const CostCurve& curve = curve_for(load);
  const double pace = tokens_per_ms(load);
  const double plain = curve.ms(load.rows);
  Plan best, next;
  for (const float reach : reaches) {
    next.tokens += reach;
    next.gain = next.tokens - pace * (curve.ms(load.rows + ++next.drafts) - plain);
    if (next.gain > best.gain) best = next;
  }
  return best;
}

// When all costs seem to rise, it may be only the wide passes that have. Otherwise: the more that drafts gain, the more
// a plain step loses, and the less it can tell that would change the plan.
bool Planner::wants_plain_step(const Load& load) const {
  const double gain = speedup();
  const bool has_risen =
      steps_since_plain_ >= kLeastStepsApart && curve_for(load).ms(1) > kAlarmingRise * last_plain_ms_;
  return load.rows == load.replies && (has_risen || steps_since_plain_ > 24 * gain * gain * gain);
}

void Planner::record(const Load& load, const Plan& plan, double pass_ms, double step_ms) {
  // Prompt rows have no logits, and so say little about the cost of drafts.
  if (load.rows != load.replies) return;
  CostCurve& curve = curves_.try_emplace(context_class(load), curve_for(load)).first->second;
  curve.record(load.rows + plan.drafts, pass_ms);
  const double expected_ms = curve.ms(load.rows + plan.drafts) + std::min(step_ms - pass_ms, pass_ms);
  worth_ = kFading * worth_ + 1 + plan.tokens / load.replies;
  taken_ = kFading * taken_ + expected_ms / curve.ms(load.rows);
  steps_since_plain_ = plan.drafts == 0 ? 0 : steps_since_plain_ + 1;
  if (plan.drafts == 0) last_plain_ms_ = curve.ms(1);
}

}  // namespace gallop
