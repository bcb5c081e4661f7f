#pragma once

#include <memory>

#include "backend/program.h"
#include "backend/runtime.h"
#include "base/thread_pool.h"

namespace gallop {

// Runs a program on our own kernels. A row's logits depend, bit for bit, only on the tokens that lead to it.
// `pool` must outlive the runtime.
std::unique_ptr<Runtime> make_cpu_runtime(Program program, const RuntimeOptions& options, ThreadPool& pool);

}  // namespace gallop
