#pragma once

#include <memory>

#include "backend/runtime.h"
#include "base/thread_pool.h"
#include "engine/engine.h"

namespace gallop {

int thread_count(const EngineOptions& options);

// Puts the target on the backend that the options ask for, and logs what it takes.
std::unique_ptr<Runtime> make_runtime(Program program, const EngineOptions& options, int context_size, ThreadPool& pool,
                                      decltype(RuntimeOptions::on_op) on_op = {});

}  // namespace gallop
