#pragma once

#include <memory>

#include "draft/drafter.h"

namespace gallop {

// Offers the text that a reply's grammar, or the forced end of its thought, leaves no choice about.
std::unique_ptr<Drafter> make_forced_drafter();

}  // namespace gallop
