#pragma once

#include <memory>
#include <string_view>

#include "chat/jinja/syntax.h"

namespace gallop::jinja {

// Throws an Error that starts with the line of the mistake.
std::unique_ptr<const Program> parse(std::string_view source);

}  // namespace gallop::jinja
