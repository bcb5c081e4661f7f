#pragma once

namespace gallop {

// Every cost that decides what is drafted is a difference of two readings of this, on one thread. It has a file to
// itself so that tests can link a clock that does not depend on the machine's load.
double planning_ms();

}  // namespace gallop
