#pragma once

#include <span>
#include <string>
#include <vector>

#include "chat/jinja/value.h"
#include "chat/message.h"
#include "chat/tools/tool.h"

namespace gallop {

// A message on its way to the template. Its content mixes the client's text, which is quoted, with ours.
struct Turn {
  Role role;
  jinja::Text content;
  std::string reasoning;
  std::vector<ToolCall> calls;
  std::string call_id;
  std::string name;
};

// The variables `messages` and `tools`, in OpenAI's shapes, but with each call's arguments as an object.
jinja::Value messages_variable(std::span<const Turn> turns);
jinja::Value tools_variable(std::span<const Tool> tools);

// {"name": ..., "arguments": {...}}
jinja::Value function_value(const ToolCall& call);

}  // namespace gallop
