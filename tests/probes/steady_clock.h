#pragma once

#include "backend/cpu/projection.h"
#include "engine/clock.h"

// Replaces engine/clock.cc with a clock on which only reading weights takes time. Drafts then cost nothing to verify,
// on any machine and under any load.
double gallop::planning_ms() {  // NOLINT(misc-definitions-in-headers): a program includes it once.
  thread_local double readings = 0;
  return 1e-4 * (static_cast<double>(cpu::weight_bytes_read()) + ++readings);
}
