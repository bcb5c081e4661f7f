#pragma once

#include "backend/runtime.h"
#include "base/thread_pool.h"

// Checks at start-up, on the model's own weights, that catch a backend which computes garbage. Each throws an Error.
namespace gallop {

// Our kernel for each weight type in the program, against plain arithmetic on the decoded weights.
void check_kernels(const Program& program, ThreadPool& pool);

// A few tokens give finite logits, and the same ones as a draft and as the next step. If there is a `reference`, they
// are also its logits, in a wide pass too. It uses sequence 0, and leaves it empty. Returns the milliseconds that the
// step took.
double check_runtime(Runtime& runtime, int vocabulary, Runtime* reference = nullptr);

}  // namespace gallop
