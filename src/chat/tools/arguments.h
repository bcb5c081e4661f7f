#pragma once

#include <string_view>

#include "base/json.h"

namespace gallop {

// A call's arguments as an object, whatever the text: of one that is cut short or damaged, as much as can be read.
Json parse_arguments(std::string_view text);

}  // namespace gallop
