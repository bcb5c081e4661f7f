#include "engine/clock.h"

#include "base/stopwatch.h"

namespace gallop {

double planning_ms() {
  static const Stopwatch since_first_reading;
  return since_first_reading.elapsed_ms();
}

}  // namespace gallop
