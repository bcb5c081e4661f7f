#pragma once

#include <span>
#include <vector>

#include "chat/prompt/turn.h"

namespace gallop {

// For a template that knows no tools, or none in a format that we read: writes the tools into the system message, past
// calls into the assistant's content, and results into turns of the user. The calls are in ToolFormat::kHermesJson.
void write_tools_as_text(std::vector<Turn>& turns, std::span<const Tool> tools);

}  // namespace gallop
