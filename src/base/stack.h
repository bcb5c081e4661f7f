#pragma once

namespace gallop {

// Whether the calling thread has used three quarters of its stack. A limit on levels alone cannot keep recursion
// safe: a thread may have 512 KiB or 8 MiB, and frames grow tenfold under a sanitiser.
bool stack_runs_low();

}  // namespace gallop
