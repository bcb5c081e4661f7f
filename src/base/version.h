#pragma once

#include <string_view>

namespace gallop {

std::string_view version();

}  // namespace gallop
