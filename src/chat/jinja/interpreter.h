#pragma once

#include "chat/jinja/syntax.h"

namespace gallop::jinja {

// What the program prints. Throws a Refusal, or else an Error that starts with the line where it failed.
// Call it within a Budget.
Text run(const Program& program, Dict variables);

}  // namespace gallop::jinja
