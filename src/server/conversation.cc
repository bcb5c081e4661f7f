#include "server/conversation.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "server/api_error.h"
#include "server/json_io.h"

namespace gallop {
namespace {

constexpr auto kRoles = std::to_array<std::string_view>({"system", "developer", "user", "assistant", "tool"});

std::string read_content(const Json& content) {
  if (!content.is_array()) return as<std::string>(content, "content");
  std::vector<std::string> texts;
  for (const Json& part : content) {
    const std::string type = as<std::string>(required_field(as_object(part, "content[]"), "type"), "type");
    if (type != "text") not_supported(std::format("message content of type '{}'", type));
    texts.push_back(as<std::string>(required_field(part, "text"), "text"));
  }
  return join(texts, "\n");
}

Json read_message(const Json& message) {
  const std::string role = as<std::string>(required_field(as_object(message, "messages[]"), "role"), "role");
  if (!std::ranges::contains(kRoles, role)) fail("'role' must be one of {}, not '{}'", join(kRoles, ", "), role);
  if (const Json* calls = find_field(message, "tool_calls"); calls && !calls->empty()) not_supported("'tool_calls'");
  const Json* const content =
      role == "assistant" ? find_field(message, "content") : &required_field(message, "content");
  Json read = {{"role", role == "developer" ? "system" : role}, {"content", content ? read_content(*content) : ""}};
  for (const std::string_view name : {"name", "reasoning_content", "tool_call_id"}) {
    if (const auto text = field<std::string>(message, name)) read[name] = *text;
  }
  return read;
}

// Many templates take one system message only, so those that lead are merged.
Json read_messages(const Json& body) {
  Json messages = Json::array();
  for (const Json& item : as_array(required_field(body, "messages"), "messages")) {
    Json message = read_message(item);
    if (messages.size() == 1 && messages[0]["role"] == "system" && message["role"] == "system") {
      messages[0]["content"].get_ref<std::string&>() += "\n\n" + message["content"].get<std::string>();
    } else {
      messages.push_back(std::move(message));
    }
  }
  if (messages.empty()) fail("'messages' may not be empty");
  return messages;
}

Json template_variables(const Json& body, const ServedModel& model) {
  Json variables = model.template_variables;
  if (const auto effort = field<std::string>(body, "reasoning_effort"); effort == "none") {
    variables["enable_thinking"] = false;
  } else if (effort) {
    variables["reasoning_effort"] = *effort;
  }
  if (const Json* kwargs = find_field(body, "chat_template_kwargs")) {
    variables.update(as_object(*kwargs, "chat_template_kwargs"));
  }
  return variables;
}

}  // namespace

std::vector<Token> chat_prompt(const Json& body, const ServedModel& model) {
  Json messages = read_messages(body);
  const bool new_turn = field<bool>(body, "add_generation_prompt").value_or(true);
  const Json* const asked = find_field(body, "continue_final_message");
  if (asked && *asked == "reasoning_content") not_supported("continuing 'reasoning_content'");
  const bool continues =
      (asked ? *asked != false : new_turn) && messages.size() > 1 && messages.back()["role"] == "assistant";
  std::string begun;
  if (continues) {
    begun = messages.back()["content"];
    messages.erase(messages.size() - 1);
  }

  Json variables = template_variables(body, model);
  variables["add_generation_prompt"] = new_turn || continues;
  variables["messages"] = std::move(messages);
  std::vector<Token> prompt = model.chat_template.encode(variables);
  prompt.append_range(model.tokenizer().encode(begun, {.parse_special = false}));
  return prompt;
}

}  // namespace gallop
