#include "chat/prompt/turn.h"

#include <array>
#include <utility>

#include "chat/jinja/from_json.h"
#include "chat/tools/arguments.h"

namespace gallop {
namespace {

jinja::Text quoted_text(std::string_view text) { return jinja::Text(text, /*quoted=*/true); }

jinja::Dict dict_of(std::initializer_list<std::pair<std::string_view, jinja::Value>> entries) {
  jinja::Dict dict;
  for (const auto& [key, value] : entries) dict.set(jinja::Text(key), value);
  return dict;
}

template <class T>
jinja::Value list_of(std::span<const T> items, auto value_of) {
  jinja::List list;
  for (const T& item : items) list.items.push_back(value_of(item));
  return list;
}

jinja::Value call_value(const ToolCall& call) {
  return dict_of({{"id", quoted_text(call.id)}, {"type", jinja::Text("function")}, {"function", function_value(call)}});
}

jinja::Value message_value(const Turn& turn) {
  static constexpr std::array kRoleNames = {"system", "user", "assistant", "tool"};
  jinja::Dict message =
      dict_of({{"role", jinja::Text(kRoleNames[std::to_underlying(turn.role)])}, {"content", turn.content}});
  // Without the key, Qwen's templates would take the content up to a closing tag for a thought.
  if (!turn.reasoning.empty() || (turn.role == Role::kAssistant && turn.content.view().contains("</think>"))) {
    message.set(jinja::Text("reasoning_content"), quoted_text(turn.reasoning));
  }
  if (!turn.calls.empty()) message.set(jinja::Text("tool_calls"), list_of(std::span(turn.calls), call_value));
  if (turn.role == Role::kTool) message.set(jinja::Text("tool_call_id"), quoted_text(turn.call_id));
  if (!turn.name.empty()) message.set(jinja::Text("name"), quoted_text(turn.name));
  return message;
}

jinja::Value tool_value(const Tool& tool) {
  static const Json kNoParameters = {{"type", "object"}, {"properties", Json::object()}};
  const jinja::Value function =
      dict_of({{"name", quoted_text(tool.name)},
               {"description", quoted_text(tool.description)},
               {"parameters", jinja::from_json(tool.parameters.is_object() ? tool.parameters : kNoParameters)}});
  return dict_of({{"type", jinja::Text("function")}, {"function", function}});
}

}  // namespace

jinja::Value messages_variable(std::span<const Turn> turns) { return list_of(turns, message_value); }

jinja::Value tools_variable(std::span<const Tool> tools) { return list_of(tools, tool_value); }

jinja::Value function_value(const ToolCall& call) {
  return dict_of({{"name", quoted_text(call.name)}, {"arguments", jinja::from_json(parse_arguments(call.arguments))}});
}

}  // namespace gallop
