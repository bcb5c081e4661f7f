#pragma once

#include <span>

#include "base/floats.h"
#include "base/token.h"

namespace gallop {

// The logits after one token. A device sends only the best of them, and the rest when they are asked for.
struct LogitRow {
  LogitRow(Floats values, std::span<const Candidate> best = {}) : all(values), shortlist(best) {}
  LogitRow(const std::convertible_to<std::span<const float>> auto& values) : all(values) {}

  Floats all;
  std::span<const Candidate> shortlist;  // In falling order. If there is one, all the logits are finite.
};

}  // namespace gallop
