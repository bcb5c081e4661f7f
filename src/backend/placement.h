#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backend/device.h"
#include "backend/runtime.h"
#include "base/thread_pool.h"

namespace gallop {

// Where each op of a program runs. If it is empty, they all run on our kernels.
using Placement = std::vector<DevicePtr>;

// For each op, why `device` cannot run it, or nothing.
std::vector<std::string> find_objections(const DevicePtr& device, const Program& program,
                                         const RuntimeOptions& options);
// Such as "layers 0-3 and the head".
std::string describe_ops(const Program& program, const std::vector<bool>& chosen);

// Runs each op where `placement` says, but for those that their device objects to, which the runtime's description
// names, and for the lookup of embeddings. These run on our kernels. With any device, a row's logits may differ in
// their last bits from one pass to another. Throws an Error if a device lacks the memory. `pool` must outlive the
// result.
std::unique_ptr<Runtime> make_placed_runtime(Program program, Placement placement, const RuntimeOptions& options,
                                             ThreadPool& pool);

}  // namespace gallop
