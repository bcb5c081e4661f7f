// The requests of OpenAI's /v1/responses.

#include "server/dialects/conversation.h"
#include "server/dialects/dialects.h"
#include "server/dialects/formats.h"
#include "server/json_io.h"

namespace gallop {
namespace {

Json responses_options(const Json& body) {
  for (const std::string_view name : {"previous_response_id", "conversation"}) {
    if (find_field(body, name)) fail("'{}' cannot be used: Gallop stores no responses, so send the whole input", name);
  }
  if (field<bool>(body, "background") == true) not_supported("responses in the background");
  Json fields = option_fields(body);
  if (const Json* limit = find_field(body, "max_output_tokens")) fields["max_tokens"] = *limit;
  if (const Json* effort = find_field(object_field(body, "reasoning"), "effort")) fields["reasoning_effort"] = *effort;
  if (const Json* format = find_field(object_field(body, "text"), "format")) fields["response_format"] = *format;
  return fields;
}

// What the model calls a tool of a namespace.
std::string flat_name(const std::string& group, const std::string& name) {
  return group.empty() || group.ends_with("__") ? group + name : group + "__" + name;
}

Tool custom_tool(const Json& json) {
  Json input = {{"type", "string"}};
  const Json& format = object_field(json, "format");
  if (const auto grammar = field<std::string>(format, "definition")) {
    const std::string syntax = field<std::string>(format, "syntax").value_or("formal");
    input["description"] = std::format("Text that follows this {} grammar:\n{}", syntax, *grammar);
  }
  Tool tool = read_tool(json, "parameters");
  tool.parameters = {{"type", "object"}, {"properties", {{"input", input}}}, {"required", Json::array({"input"})}};
  return tool;
}

// Calls `take` with each tool that the client runs itself. The others, such as web search, belong to OpenAI's service.
template <class Take>
void for_each_client_tool(const Json& body, const Take& take) {
  const auto visit = [&](const Json& json, const std::string& group) {
    const std::string type = field<std::string>(json, "type").value_or("function");
    if (type != "function" && type != "custom") return;
    const ClientTool tool{required<std::string>(json, "name"), group, type == "custom"};
    take(flat_name(group, tool.name), tool, json);
  };
  for (const Json& json : objects_field(body, "tools")) {
    if (field<std::string>(json, "type") != "namespace") {
      visit(json, "");
    } else {
      for (const Json& member : objects_field(json, "tools")) visit(member, required<std::string>(json, "name"));
    }
  }
}

ToolCall read_call_item(const Json& item, bool custom) {
  ToolCall call = read_call(field<std::string>(item, "call_id").value_or(""), item, "arguments");
  call.name = flat_name(field<std::string>(item, "namespace").value_or(""), call.name);
  if (custom) call.arguments = to_text({{"input", field<std::string>(item, "input").value_or("")}});
  return call;
}

// Adjacent items of the assistant form one turn.
void read_input_item(const Json& item, Conversation& conversation) {
  std::vector<ChatMessage>& messages = conversation.chat.messages;
  const auto assistant = [&]() -> ChatMessage& { return current_turn(messages, Role::kAssistant); };
  const std::string type = field<std::string>(item, "type").value_or("message");
  if (type == "message") {
    const Role role = role_named(required<std::string>(item, "role"));
    std::string text = read_content(required_field(item, "content"), role, conversation);
    if (role == Role::kAssistant) return append_line(assistant().content, text);
    messages.push_back({role, std::move(text)});
  } else if (type == "reasoning") {
    const Json& parts = objects_field(item, objects_field(item, "content").empty() ? "summary" : "content");
    if (!parts.empty()) append_line(assistant().reasoning, read_content(parts, Role::kAssistant, conversation));
  } else if (type == "function_call" || type == "custom_tool_call") {
    assistant().calls.push_back(read_call_item(item, type == "custom_tool_call"));
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    const Json* const output = find_field(item, "output");
    messages.push_back({.role = Role::kTool,
                        .content = output ? read_content(*output, Role::kTool, conversation) : "",
                        .call_id = field<std::string>(item, "call_id").value_or("")});
  } else if (type != "web_search_call") {
    fail("'input' has an item of type '{}', which Gallop cannot read", type);
  }
}

Conversation read_responses(const Json& body, const ServedModel& model) {
  Conversation conversation = begin_conversation(responses_options(body), model);
  ChatRequest& chat = conversation.chat;
  if (auto text = field<std::string>(body, "instructions"); text && !text->empty()) {
    chat.messages.push_back({Role::kSystem, *std::move(text)});
  }
  if (const Json* input = find_field(body, "input"); input && input->is_string()) {
    chat.messages.push_back({Role::kUser, input->get<std::string>()});
  } else {
    for (const Json& item : objects_field(body, "input")) read_input_item(item, conversation);
  }
  if (chat.messages.empty()) chat.messages.push_back({Role::kUser});  // Codex probes a server so.
  for_each_client_tool(body, [&](const std::string& name, const ClientTool& tool, const Json& json) {
    chat.tools.push_back(tool.custom ? custom_tool(json) : read_tool(json, "parameters"));
    chat.tools.back().name = name;
  });
  read_tool_choice(conversation, [](const Json& tool) {
    return flat_name(field<std::string>(tool, "namespace").value_or(""), field<std::string>(tool, "name").value_or(""));
  });
  return conversation;
}

Submission openai_responses(const Json& body, const ServedModel& model) {
  const Conversation conversation = read_responses(body, model);
  std::map<std::string, ClientTool> tools;
  for_each_client_tool(body, [&](const std::string& name, const ClientTool& tool, const Json&) { tools[name] = tool; });
  Submission submission = submit_conversation(conversation, model);
  submission.format = responses_format(conversation.fields, std::move(tools), submission, model);
  return submission;
}

Json count_responses(const QueryInput& input) {
  return input_tokens_json(read_responses(input.body, input.model), input.model);
}

}  // namespace

const Dialect kResponsesDialect = {
    .routes = {{"POST", "/responses", openai_responses}, {"POST", "/responses/input_tokens", count_responses}}};

}  // namespace gallop
