// The requests of Anthropic's /v1/messages.

#include "server/dialects/conversation.h"
#include "server/dialects/dialects.h"
#include "server/dialects/formats.h"
#include "server/json_io.h"

namespace gallop {
namespace {

constexpr int kAnthropicMaxTokens = 4096;

Json anthropic_options(const Json& body) {
  Json fields = option_fields(body);
  if (const Json* stops = find_field(body, "stop_sequences")) fields["stop"] = *stops;
  const Json& output = object_field(body, "output_config");
  if (const Json* effort = find_field(output, "effort")) fields["reasoning_effort"] = *effort;
  if (const Json* format = find_field(output, "format")) fields["response_format"] = *format;
  if (const Json* format = find_field(body, "output_format")) fields["response_format"] = *format;
  const Json& thinking = object_field(body, "thinking");
  if (field<std::string>(thinking, "type") == "disabled") fields["reasoning_effort"] = "none";
  if (const auto budget = field<int>(thinking, "budget_tokens")) fields["thinking_budget_tokens"] = *budget;
  if (const auto serial = field<bool>(object_field(body, "tool_choice"), "disable_parallel_tool_use")) {
    fields["parallel_tool_calls"] = !*serial;
  }
  return fields;
}

// Claude Code puts a line first that changes with each request, and so would defeat the prompt cache.
std::string without_billing_header(std::string system) {
  if (!system.starts_with("x-anthropic-billing-header:")) return system;
  const size_t end = system.find('\n');
  return end == std::string::npos ? "" : system.substr(end + 1);
}

void read_assistant_block(const Json& block, Conversation& conversation) {
  ChatMessage& turn = current_turn(conversation.chat.messages, Role::kAssistant);
  const auto type = required<std::string>(block, "type");
  if (type == "text") append_line(turn.content, part_text(block, turn.role, conversation));
  if (type == "thinking") append_line(turn.reasoning, required<std::string>(block, "thinking"));
  if (type == "tool_use") turn.calls.push_back(read_call(field<std::string>(block, "id").value_or(""), block, "input"));
}

ChatMessage read_tool_result(const Json& block, Conversation& conversation) {
  const Json* const content = find_field(block, "content");
  return {.role = Role::kTool,
          .content = content ? read_content(*content, Role::kTool, conversation) : "",
          .call_id = field<std::string>(block, "tool_use_id").value_or("")};
}

// Neighbours of one role form one turn, and each tool result is a message of its own.
void read_anthropic_message(const Json& message, Conversation& conversation) {
  std::vector<ChatMessage>& messages = conversation.chat.messages;
  const Role role = role_named(required<std::string>(message, "role"));
  const Json& content = required_field(message, "content");
  if (!content.is_array())
    return append_line(current_turn(messages, role).content, read_content(content, role, conversation));
  for (const Json& block : objects_field(message, "content")) {
    if (role == Role::kAssistant) {
      read_assistant_block(block, conversation);
    } else if (field<std::string>(block, "type") == "tool_result") {
      messages.push_back(read_tool_result(block, conversation));
    } else {
      append_line(current_turn(messages, role).content, part_text(block, role, conversation));
    }
  }
}

ToolChoice read_anthropic_choice(const Json& choice) {
  using enum ToolChoice::Mode;
  const auto mode = one_of<ToolChoice::Mode>(field<std::string>(choice, "type").value_or("auto"), "tool_choice.type",
                                             {{"auto", kAuto}, {"none", kNone}, {"any", kRequired}, {"tool", kNamed}});
  return {mode, mode == kNamed ? required<std::string>(choice, "name") : ""};
}

Conversation read_messages(const Json& body, const ServedModel& model) {
  Conversation conversation = begin_conversation(anthropic_options(body), model);
  ChatRequest& chat = conversation.chat;
  // Clients ask for thinking as a matter of course, so `--reasoning off` still wins.
  if (field<std::string>(object_field(body, "thinking"), "type") == "enabled") {
    chat.reasoning.enabled = chat.reasoning.enabled.value_or(true);
  }
  if (const Json* system = find_field(body, "system")) {
    std::string text = without_billing_header(read_content(*system, Role::kSystem, conversation));
    if (!text.empty()) chat.messages.push_back({Role::kSystem, std::move(text)});
  }
  if (required_field(body, "messages").empty()) chat.messages.push_back({Role::kUser});  // As llama-server allows.
  for (const Json& message : objects_field(body, "messages")) read_anthropic_message(message, conversation);
  for (const Json& tool : objects_field(body, "tools")) {
    // The others, such as web search, are built into Anthropic's service, and have no schema.
    if (field<std::string>(tool, "type").value_or("custom") == "custom" || find_field(tool, "input_schema")) {
      chat.tools.push_back(read_tool(tool, "input_schema"));
    }
  }
  chat.tool_choice = read_anthropic_choice(object_field(body, "tool_choice"));
  return conversation;
}

Submission anthropic_messages(const Json& body, const ServedModel& model) {
  const Conversation conversation = read_messages(body, model);
  Submission submission = submit_conversation(conversation, model);
  Request& request = submission.request;
  request.max_tokens = request.max_tokens.value_or(kAnthropicMaxTokens);
  request.reports_progress = true;  // So that the stream can begin, with its usage, before the prompt has been read.
  submission.format = messages_format(model);
  return submission;
}

Json count_messages(const QueryInput& input) {
  return {{"input_tokens", count_tokens(read_messages(input.body, input.model), input.model)}};
}

}  // namespace

const Dialect kAnthropicDialect = {
    .routes = {{"POST", "/messages", anthropic_messages}, {"POST", "/messages/count_tokens", count_messages}},
    .word_error = messages_error};

}  // namespace gallop
