#pragma once

#include <memory>

#include "backend/runtime.h"
#include "base/thread_pool.h"
#include "engine/placement/deployment.h"

namespace gallop {

int thread_count(const EngineOptions& options);

// Puts the target where the deployment says, and logs what it takes.
std::unique_ptr<Runtime> make_runtime(Program program, const EngineOptions& options, const Deployment& deployment,
                                      ThreadPool& pool, decltype(RuntimeOptions::on_op) on_op = {});

}  // namespace gallop
