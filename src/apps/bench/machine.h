#pragma once

#include "apps/bench/bench.h"
#include "apps/bench/report.h"
#include "base/thread_pool.h"

// What the processor and the backend give, with no engine around them.
namespace gallop::bench {

// Of reading memory, which limits narrow passes, and of multiplying, which limits wide ones.
void measure_ceilings(ThreadPool& pool, Report& report);

// A prompt; then passes of each width after it, with where their time goes.
void measure_passes(const BenchOptions& options, ThreadPool& pool, Report& report);

}  // namespace gallop::bench
