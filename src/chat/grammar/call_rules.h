#pragma once

#include <span>
#include <string>

#include "chat/grammar/rules.h"
#include "chat/tools/tool.h"

namespace gallop::ebnf {

// One call to one of `tools`, which may not be empty. With `may_be_bare`, a call in XML needs no wrapper.
std::string tool_call(Rules& rules, std::span<const Tool> tools, ToolFormat format, bool may_be_bare);

// Text in which no call starts.
std::string text_without_calls(Rules& rules, std::span<const Tool> tools, ToolFormat format);

}  // namespace gallop::ebnf
