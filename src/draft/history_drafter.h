#pragma once

#include <memory>

#include "draft/drafter.h"

namespace gallop {

// Guesses that text goes on as it did before, in this request or an earlier one. It takes constant time for a token,
// and constant memory.
std::unique_ptr<Drafter> make_history_drafter(int sequences);

}  // namespace gallop
