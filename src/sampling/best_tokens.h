#pragma once

#include <span>

#include "base/logit_row.h"

namespace gallop {

// Fills `best` with the best of a row's first `vocabulary` tokens, in falling order. Returns false instead if their
// logits are not all finite.
bool find_best(const LogitRow& row, size_t vocabulary, std::span<Candidate> best);

}  // namespace gallop
