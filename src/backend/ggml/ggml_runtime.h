#pragma once

#include "backend/placement.h"

namespace gallop::ggml {

// Runs each op where `placement` says, which must be able to. `notes` end its description.
std::unique_ptr<Runtime> make_runtime(Program program, const Placement& placement, const RuntimeOptions& options,
                                      ThreadPool& pool, std::vector<std::string> notes);

}  // namespace gallop::ggml
