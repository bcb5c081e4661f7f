#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "chat/chat_template.h"
#include "chat/reply/tags.h"
#include "chat/tools/tool.h"

namespace gallop {

// Where a system message goes that comes after the conversation has begun.
enum class LateSystem {
  kAsIs,
  kChatMlTurn,  // The template raises or drops it, so we write its turn.
  kAsUser,
};

// What a template can print. The defaults are those of one that takes any conversation.
struct TemplateTraits {
  std::optional<ToolFormat> tool_format;  // Absent unless it prints tools, calls and results in a format that we read.
  bool several_calls = true;              // In one turn.
  bool system_role = true;
  LateSystem late_system = LateSystem::kAsIs;
  bool needs_user = false;         // It fails without a user's turn.
  bool needs_alternation = false;  // Of user and assistant, starting with the user.
  bool string_content = true;
  bool typed_content = false;

  ThoughtTags thought;
  bool expects_thinking_switch = false;  // It reads `enable_thinking`, and has no default for it.
  bool can_preserve_reasoning = false;
  std::vector<std::string_view> efforts;  // The levels that it takes, rising. Empty if it reads none.
  std::vector<std::string_view> rejected_efforts;
};

// Finds out by rendering small conversations.
TemplateTraits probe_template(const ChatTemplate& chat_template, const Tokenizer& tokenizer);

// The level nearest to `effort` that the template takes; the higher of two. An unknown level is left as it is.
std::string_view nearest_effort(std::string_view effort, const TemplateTraits& traits);

// The variables by which templates keep the reasoning of earlier turns, or drop it.
Json preserve_variables(bool preserve);

}  // namespace gallop
