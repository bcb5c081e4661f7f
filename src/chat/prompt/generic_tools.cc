#include "chat/prompt/generic_tools.h"

#include <utility>

#include "chat/jinja/printing.h"
#include "chat/reply/tags.h"

namespace gallop {
namespace {

// Small models are touchy about this wording. SmolLM2-1.7B calls a tool at every turn without the last two sentences,
// and writes the result's tag for a call if that is mentioned.
constexpr std::string_view kDefaultSystem = "You are a helpful assistant. ";
constexpr std::string_view kToolsIntroduction = "You can use these tools:\n<tools>";
constexpr std::string_view kToolsInstructions = R"(
</tools>

To call one, write its name and its arguments as JSON, in exactly this form:
<tool_call>
{"name": "tool_name", "arguments": {"argument_name": "value"}}
</tool_call>

Most messages need no tool. Unless one of the tools above fits, just answer in plain text.)";

void append_block(jinja::Text& text, std::string_view open, const jinja::Text& body, std::string_view close) {
  if (text.size() > 0) text.append("\n");
  text.append(open).append("\n").append(body).append("\n").append(close);
}

// Without the first line, a model that has never seen these tags repeats its call.
void append_result(jinja::Text& text, const Turn& result) {
  if (text.size() > 0) text.append("\n");
  text.append(result.name.empty() ? "A tool" : result.name, /*quoted=*/true).append(" returned:");
  append_block(text, kResultOpen, result.content, kResultClose);
}

void describe_tools(jinja::Text& text, std::span<const Tool> tools) {
  text.append(text.size() > 0 ? "\n\n" : kDefaultSystem).append(kToolsIntroduction);
  const auto listed = tools_variable(tools).iterate();
  for (const jinja::Value& tool : listed->items) text.append("\n").append(jinja::to_json(tool, {}));
  text.append(kToolsInstructions);
}

}  // namespace

void write_tools_as_text(std::vector<Turn>& turns, std::span<const Tool> tools) {
  std::vector<Turn> written;
  if (!tools.empty() && turns.front().role != Role::kSystem) written.push_back({.role = Role::kSystem});
  bool after_result = false;
  for (Turn& turn : turns) {
    if (turn.role == Role::kTool) {
      if (!after_result) written.push_back({.role = Role::kUser});
      append_result(written.back().content, turn);
      after_result = true;
      continue;
    }
    for (const ToolCall& call : std::exchange(turn.calls, {})) {
      append_block(turn.content, kCallOpen, jinja::to_json(function_value(call), {}), kCallClose);
    }
    written.push_back(std::move(turn));
    after_result = false;
  }
  if (!tools.empty()) describe_tools(written.front().content, tools);
  turns = std::move(written);
}

}  // namespace gallop
