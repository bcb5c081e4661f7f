#pragma once

#include <memory>

#include "backend/program.h"
#include "draft/drafter.h"

namespace gallop {

// Guesses with a smaller model of the same vocabulary, which reads only the last few thousand tokens.
std::unique_ptr<Drafter> make_model_drafter(Program program, int trained_context, const DrafterSetting& setting);

}  // namespace gallop
