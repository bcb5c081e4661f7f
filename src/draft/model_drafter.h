#pragma once

#include <memory>

#include "backend/runtime.h"
#include "draft/drafter.h"

namespace gallop {

// The most tokens of a sequence that a draft model keeps. Beyond that its attention would cost more than it tells.
inline constexpr int kDraftWindow = 4096;

// Guesses with a smaller model. `runtime` takes forks, and has room for `window` tokens in each of `sequences`. Only
// tokens below `vocabulary` mean the same to both models.
std::unique_ptr<Drafter> make_model_drafter(std::unique_ptr<Runtime> runtime, int sequences, int window,
                                            int vocabulary);

}  // namespace gallop
