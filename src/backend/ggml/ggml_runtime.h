#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "backend/program.h"
#include "backend/runtime.h"

namespace gallop {

// Runs a program on one of ggml's devices, such as "CPU", which gets its own copy of the weights. A row's logits may
// differ in their last bits from one pass to another. Throws an Error for an unknown device, with the list, and for a
// model or a cache type that the device cannot run.
std::unique_ptr<Runtime> make_ggml_runtime(Program program, const RuntimeOptions& options, std::string_view device,
                                           int threads);

// A line for each device, that starts with its name.
std::vector<std::string> describe_ggml_devices();

}  // namespace gallop
