#pragma once

#include <span>
#include <string>

#include "apps/flag.h"

// The table of flags, in print.
namespace gallop {

// It has every spelling that works and none that is refused, since launchers read it to learn which flags exist.
std::string help_text(std::span<const Flag> flags);
std::string help_markdown(std::span<const Flag> flags);
std::string bash_completion(std::span<const Flag> flags);

}  // namespace gallop
