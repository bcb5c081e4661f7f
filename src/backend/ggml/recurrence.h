#pragma once

#include "backend/ggml/inputs.h"
#include "backend/ggml/state.h"

namespace gallop::ggml {

// What a tape holds for each row of a pass.
Node tape_rows(const Builder& builder, const DeltaNetParams& params, Node mixed, Node alpha, Node beta);

// Runs a DeltaNet over the windows that sequences.h describes, and returns the result of each of the pass's `rows`.
// With none, it only replays.
Node recur(const Builder& builder, PassNodes& inputs, const DeltaNet& op, const Recurrence& state, Node rows);

}  // namespace gallop::ggml
