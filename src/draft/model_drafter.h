#pragma once

#include <memory>

#include "backend/program.h"
#include "draft/drafter.h"

namespace gallop {

inline constexpr int kDraftModelWindow = 4096;  // Beyond this, attention would cost more than it tells.

// Guesses with a smaller model of the same vocabulary, which reads only the last few thousand tokens.
std::unique_ptr<Drafter> make_model_drafter(Program program, int trained_context, const DrafterSetting& setting);

}  // namespace gallop
