#include "sampling/guidance.h"

#include <string_view>

#include "base/error.h"

namespace gallop {

void LoopGuard::validate() const {
  const auto require = [](std::string_view name, int value, int least) {
    if (value < least) fail("reasoning-loop-{} must be at least {}, but is {}", name, least, value);
  };
  require("min-tokens", min_tokens, 0);
  require("max-period", max_period, 1);
  require("min-coverage", min_coverage, 1);
  require("window", window, min_coverage);
  require("check-interval", check_interval, 1);
  require("interventions", interventions, 0);
}

}  // namespace gallop
