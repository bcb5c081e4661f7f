#pragma once

#include "chat/jinja/value.h"

namespace gallop::jinja {

// Python's `pattern % values`.
Text format_percent(const Text& pattern, const Value& values);

// Python's `pattern.format(arguments)`.
Text format_braces(const Text& pattern, const Arguments& arguments);

}  // namespace gallop::jinja
