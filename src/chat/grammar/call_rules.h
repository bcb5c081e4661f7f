#pragma once

#include <span>
#include <string>

#include "chat/grammar/rules.h"
#include "chat/tools/tool.h"

namespace gallop::ebnf {

// One call to one of `tools`, which may not be empty.
std::string tool_call(Rules& rules, std::span<const Tool> tools, ToolFormat format);

// Text in which no call starts.
std::string text_without_calls(Rules& rules, std::span<const Tool> tools, ToolFormat format);

}  // namespace gallop::ebnf
