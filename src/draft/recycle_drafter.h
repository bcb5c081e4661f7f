#pragma once

#include <memory>

#include "draft/drafter.h"

namespace gallop {

// Guesses what the target itself favoured, chosen or not, whenever it saw the same last two tokens, or the same one.
// Every verified row teaches it, rejected drafts too.
std::unique_ptr<Drafter> make_recycle_drafter();

}  // namespace gallop
