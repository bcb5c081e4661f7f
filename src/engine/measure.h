#pragma once

#include "backend/runtime.h"
#include "draft/drafter.h"
#include "engine/cost_curve.h"

namespace gallop {

inline constexpr int kWidestMeasured = 8;  // Rows.

// One pass: the first token as certain, and the others as a chain of drafts.
Logits run_chain(Runtime& runtime, std::span<const Token> tokens);

// Each times a few calls on sequence 0, which must be empty and is left so.
CostCurve measure_costs(Runtime& runtime, int vocabulary);
// With one pass, for a model whose passes would keep its user waiting.
CostCurve estimate_costs(Runtime& runtime, int vocabulary, double plain_ms);
// Its rows are those of a backlog and the root. `feature_width` is the target's.
CostCurve measure_costs(Drafter& drafter, int vocabulary, int feature_width);

}  // namespace gallop
