#pragma once

#include "backend/ggml/inputs.h"
#include "backend/ggml/state.h"

namespace gallop::ggml {

// What a DeltaNet reads, for each row of a pass.
struct RecurrentRows {
  Node mixed, alpha, beta;
};

// Runs a DeltaNet over the windows that step_windows.h describes, and returns the result of each row.
Node recur(const Builder& builder, PassNodes& inputs, const DeltaNet& op, const Recurrence& state, RecurrentRows rows);
// The same for a pass of no rows.
void replay(const Builder& builder, PassNodes& inputs, const DeltaNet& op, const Recurrence& state);

}  // namespace gallop::ggml
