// The requests of OpenAI's /v1/completions and /v1/chat/completions.

#include "chat/image_marks.h"
#include "server/dialects/conversation.h"
#include "server/dialects/dialects.h"
#include "server/dialects/formats.h"
#include "server/json_io.h"
#include "server/request_fields.h"

namespace gallop {
namespace {

ChatMessage read_chat_message(const Json& json, Conversation& conversation) {
  const auto text = [](const Json& object, std::string_view name) {
    return field<std::string>(object, name).value_or("");
  };
  const auto is_thought = [](const Json& part) { return field<std::string>(part, "type") == "reasoning"; };
  ChatMessage message{
      .role = role_named(required<std::string>(json, "role")),
      .reasoning = text(json, find_field(json, "reasoning_content") ? "reasoning_content" : "reasoning"),
      .call_id = text(json, "tool_call_id"),
      .name = text(json, "name")};
  const bool may_be_empty = message.role == Role::kAssistant || message.role == Role::kTool;
  if (const Json* content = may_be_empty ? find_field(json, "content") : &required_field(json, "content")) {
    Json said = *content;
    if (said.is_array()) {
      for (const Json& part : *content | std::views::filter(is_thought))
        append_line(message.reasoning, text(part, "text"));
      std::erase_if(said.get_ref<Json::array_t&>(), is_thought);
    }
    message.content = read_content(said, message.role, conversation);
  }
  for (const Json& call : objects_field(json, "tool_calls")) {
    message.calls.push_back(read_call(text(call, "id"), object_field(call, "function"), "arguments"));
  }
  return message;
}

Tool read_chat_tool(const Json& tool) {
  const std::string type = field<std::string>(tool, "type").value_or("function");
  if (type != "function") not_supported(std::format("tools of type '{}' in chat completions", type));
  return read_tool(as_object(required_field(tool, "function"), "function"), "parameters");
}

// A count in the completions API, and a switch for `top_logprobs` in chat. Clients mix them up.
void read_logprobs(const Json& fields, Request& request) {
  if (const Json* logprobs = find_field(fields, "logprobs"); logprobs && *logprobs != false) {
    request.chances = read_chances(fields, logprobs->is_boolean() ? "top_logprobs" : "logprobs");
  } else if (field<int>(fields, "top_logprobs") > 0) {
    fail("'top_logprobs' needs 'logprobs' to be true");
  }
}

Conversation read_chat(const Json& body, const ServedModel& model) {
  Conversation conversation = begin_conversation(option_fields(body), model);
  ChatRequest& chat = conversation.chat;
  if (required_field(body, "messages").empty()) fail("'messages' may not be empty");
  for (const Json& message : objects_field(body, "messages"))
    chat.messages.push_back(read_chat_message(message, conversation));
  for (const Json& tool : objects_field(body, "tools")) chat.tools.push_back(read_chat_tool(tool));
  read_tool_choice(conversation, [](const Json& tool) { return field<std::string>(tool, "name").value_or(""); });
  return conversation;
}

Submission openai_chat(const Json& body, const ServedModel& model) {
  const Conversation conversation = read_chat(body, model);
  Submission submission = submit_conversation(conversation, model);
  submission.choices_per_prompt = read_choice_count(conversation.fields);
  read_logprobs(conversation.fields, submission.request);
  submission.format = chat_format(conversation.fields, submission, model);
  return submission;
}

Submission openai_completion(const Json& body, const ServedModel& model) {
  Submission submission = submit_prompts(body, read_prompts(body, model.tokenizer()), model);
  read_logprobs(body, submission.request);
  submission.format = completion_format(body, submission, model);
  return submission;
}

Json count_chat(const QueryInput& input) { return input_tokens_json(read_chat(input.body, input.model), input.model); }

Json apply_template(const QueryInput& input) {
  const ChatRequest chat = read_chat(input.body, input.model).chat;
  std::string prompt = input.model.chat.render(chat);
  for (size_t from = 0; const auto mark = find_image_mark(prompt, from, chat.images); from = mark->begin) {
    prompt.replace(mark->begin, mark->end - mark->begin, kMediaMarker);
  }
  return {{"prompt", prompt}};
}

}  // namespace

const Dialect kOpenAiDialect = {.routes = {{"POST", "/chat/completions", openai_chat},
                                           {"POST", "/chat/completions/input_tokens", count_chat},
                                           {"POST", "/apply-template", apply_template},
                                           {"POST", "/v1/completions", openai_completion}}};

}  // namespace gallop
