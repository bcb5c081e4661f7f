#pragma once

#include "engine/cost_curve.h"

namespace gallop {

// A call of a costly drafter, as it is weighed beforehand.
struct DraftRound {
  bool first;       // Of its step.
  int rows;         // The nodes to continue.
  int backlog;      // Tokens that the drafter must read first.
  double openness;  // The sum, over those nodes, of the chance to reach one and find the next token missing.
};

// Keeps what a costly drafter costs and what it gains, and says when to call it. It reads no clock.
class DrafterAccount {
 public:
  explicit DrafterAccount(const CostCurve& curve);

  // Call this at most once for each round.
  bool approves(const DraftRound& round, double tokens_per_ms);
  // `gain` is by how many tokens the round improved the plan.
  void record(const DraftRound& round, double gain, double ms);
  void record_step(double ms);

  // Whether it has long been called only to see if it would pay again.
  bool paused() const;

 private:
  CostCurve curve_;
  // Fading sums, whose ratio is the share of the open chance that a round turns into gain.
  double gain_ = 1, openness_ = 1.5;
  double forgone_ms_ = 0;  // What it would have saved while it had a backlog.
  double probing_ms_;      // What may be spent on calls that are not expected to pay.
  bool probing_ = true;
  int steps_since_paying_ = 0;
};

}  // namespace gallop
