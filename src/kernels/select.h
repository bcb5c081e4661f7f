#pragma once

#include <span>

#include "base/token.h"

namespace gallop::kernels {

// Fills `best` with the largest logits, in falling order; among equals, the lowest index comes first. `best` may not be
// longer than `logits`, which may hold -infinity but no NaN. One vectorised sweep when `best` is short.
void top_k(std::span<const float> logits, std::span<Candidate> best);

// Replaces the logits of `best`, which are in falling order, by their shares of the probability among themselves.
void to_shares(std::span<Candidate> best);

// Whether no value is infinite or NaN.
bool all_finite(std::span<const float> values);

// The natural logarithm of the sum of exp(logit).
float log_sum_exp(std::span<const float> logits);

}  // namespace gallop::kernels
