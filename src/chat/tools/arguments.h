#pragma once

#include <string_view>

#include "base/json.h"

namespace gallop {

// A call's arguments as an object, whatever the text: of one that is cut short or damaged, as much as can be read.
// Past the limits of check_json_limits(), that is nothing.
Json parse_arguments(std::string_view text);

}  // namespace gallop
