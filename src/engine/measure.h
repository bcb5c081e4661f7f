#pragma once

#include "backend/runtime.h"
#include "engine/cost_curve.h"

namespace gallop {

// Times a few passes on sequence 0, which must be empty and is left so.
CostCurve measure_costs(Runtime& runtime, int vocabulary);

}  // namespace gallop
