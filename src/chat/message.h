#pragma once

#include <string>
#include <vector>

namespace gallop {

// A client's `developer` messages are kSystem.
enum class Role { kSystem, kUser, kAssistant, kTool };

struct ToolCall {
  std::string id;  // Pairs a past call with its result. The parser leaves it empty.
  std::string name;
  std::string arguments;  // The text of a JSON object, or whatever a call that was cut short left.

  bool operator==(const ToolCall&) const = default;
};

struct ChatMessage {
  Role role = Role::kUser;
  std::string content;
  std::string reasoning;        // For kAssistant.
  std::vector<ToolCall> calls;  // For kAssistant.
  std::string call_id;          // For kTool: the call that this answers.
  std::string name;             // The speaker's, which few templates print.

  bool operator==(const ChatMessage&) const = default;
};

}  // namespace gallop
