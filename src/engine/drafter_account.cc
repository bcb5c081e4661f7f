#include "engine/drafter_account.h"

#include <algorithm>

namespace gallop {
namespace {

constexpr double kAccountFading = 0.97;
constexpr double kProbingShare = 0.008;  // Of all time.
constexpr int kRoundsInProbe = 4;
// A backlog is read once waiting has lost this share of its cost: the reply probably goes on for longer than it has.
constexpr double kPatience = 0.25;
constexpr int kStepsToPause = 128;

}  // namespace

DrafterAccount::DrafterAccount(const CostCurve& curve) : curve_(curve), probing_ms_(kRoundsInProbe * curve.ms(1)) {}

bool DrafterAccount::approves(const DraftRound& round, double tokens_per_ms) {
  // After any step it is a token or two behind, which is part of the price of every first round.
  const int upkeep = std::min(round.backlog, 1);
  const double round_ms = curve_.ms(round.rows + upkeep);
  const double backlog_ms = curve_.ms(round.rows + round.backlog) - round_ms;
  const double saved_ms = gain_ / openness_ * round.openness / tokens_per_ms - round_ms;
  if (saved_ms > 0) {
    steps_since_paying_ = 0;
    forgone_ms_ += saved_ms;
    if (forgone_ms_ < kPatience * backlog_ms) return false;
    forgone_ms_ = 0;
    return true;
  }
  if (!round.first || steps_since_paying_ < kRoundsInProbe) return false;
  probing_ = probing_ms_ >= backlog_ms + (probing_ ? 1 : kRoundsInProbe) * round_ms;
  if (probing_) probing_ms_ -= backlog_ms + round_ms;
  return probing_;
}

void DrafterAccount::record(const DraftRound& round, double gain, double ms) {
  curve_.record(round.rows + round.backlog, ms);
  gain_ = kAccountFading * gain_ + gain;
  openness_ = kAccountFading * openness_ + round.openness;
}

void DrafterAccount::record_step(double ms) {
  ++steps_since_paying_;
  if (steps_since_paying_ >= kRoundsInProbe) probing_ms_ += kProbingShare * ms;
}

bool DrafterAccount::paused() const { return steps_since_paying_ >= kStepsToPause; }

}  // namespace gallop
