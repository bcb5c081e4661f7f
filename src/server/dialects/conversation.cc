#include "server/dialects/conversation.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <set>

#include "server/json_io.h"
#include "server/request_fields.h"

namespace gallop {
namespace {

constexpr auto kBulkyFields = std::to_array<std::string_view>({"messages", "input", "system", "instructions", "tools"});
constexpr auto kTextParts =
    std::to_array<std::string_view>({"text", "input_text", "output_text", "reasoning_text", "summary_text"});

constexpr auto kImageParts = std::to_array<std::string_view>({"image_url", "input_image", "image"});

// OpenAI's chat API has the URL one level further down than Responses, and Anthropic's has a `source`.
std::string image_source(const Json& part) {
  const Json* const url = find_field(part, "image_url");
  if (url)
    return url->is_string() ? url->get<std::string>() : required<std::string>(as_object(*url, "image_url"), "url");
  for (const std::string_view name : {"data", "url"}) {
    if (auto source = field<std::string>(object_field(part, "source"), name)) return *std::move(source);
  }
  fail("an image needs its data or its URL; Gallop stores no files");
}

std::string attach_image(const Json& part, Role role, Conversation& conversation) try {
  if (role != Role::kUser && role != Role::kTool) fail("only the user's messages and tools' results may hold images");
  const int number = conversation.attachments.add(image_source(part));
  conversation.chat.images = number + 1;
  return image_mark(number);
} catch (const Error& error) {
  if (role != Role::kTool) throw;
  return std::format("[An image was left out: {}.]", error.what());
}

// The model was trained with no line break beside an image.
std::string_view separator(std::string_view before, std::string_view after) {
  return before.ends_with(kMarkEdge) || after.starts_with(kMarkEdge) ? "" : "\n";
}

Prefill read_prefill(const Json& value) {
  if (value.is_boolean()) return value.get<bool>() ? Prefill::kContent : Prefill::kOff;
  return one_of<Prefill>(as<std::string>(value, "continue_final_message"), "continue_final_message",
                         {{"content", Prefill::kContent}, {"reasoning_content", Prefill::kReasoning}});
}

void read_reasoning(const Json& fields, ChatRequest& chat) {
  ReasoningOptions& reasoning = chat.reasoning;
  if (const auto effort = field<std::string>(fields, "reasoning_effort")) {
    reasoning.effort = *effort;
    // The flags' variables would win otherwise.
    chat.template_variables.erase(*effort == "none" ? "enable_thinking" : "reasoning_effort");
  }
  if (const auto name = field<std::string>(fields, "reasoning_format"))
    reasoning.format = reasoning_format_named(*name);
  for (const std::string_view name : {"thinking_budget_tokens", "reasoning_budget_tokens"}) {
    if (const auto budget = field<int>(fields, name); budget >= 0) reasoning.budget = *budget;
  }
  reasoning.budget_message = field<std::string>(fields, "reasoning_budget_message").value_or(reasoning.budget_message);
}

}  // namespace

Json option_fields(const Json& body) {
  Json fields = Json::object();
  for (const auto& [name, value] : body.items()) {
    if (!std::ranges::contains(kBulkyFields, name)) fields[name] = value;
  }
  return fields;
}

Conversation begin_conversation(Json fields, const ServedModel& model) {
  fields.update(Json(object_field(fields, "extra_params")));
  ChatRequest chat = model.chat_defaults;
  read_reasoning(fields, chat);
  chat.template_variables.update(object_field(fields, "chat_template_kwargs"));
  Constraint constraint = read_constraint(fields, model);
  chat.response_schema = std::move(constraint.schema);
  chat.grammar = std::move(constraint.grammar);
  chat.parallel_calls = field<bool>(fields, "parallel_tool_calls").value_or(true);
  chat.add_generation_prompt = field<bool>(fields, "add_generation_prompt").value_or(true);
  if (const Json* value = find_field(fields, "continue_final_message")) {
    chat.prefill = read_prefill(*value);
    if (chat.prefill != Prefill::kOff && field<bool>(fields, "add_generation_prompt") == true) {
      fail("'add_generation_prompt' and 'continue_final_message' cannot both be set");
    }
  }
  return {std::move(fields), std::move(chat), Attachments(model)};
}

Submission submit_conversation(const Conversation& conversation, const ServedModel& model) {
  Submission submission{.request = read_request(conversation.fields, model),
                        .delivery = read_delivery(conversation.fields, model)};
  PreparedChat prepared = model.chat.prepare(conversation.chat);
  submission.request.guidance = std::move(prepared.guidance);
  submission.request.spelled_controls = std::move(prepared.spelled_tokens);
  submission.prompts.push_back(conversation.attachments.expand(std::move(prepared.prompt)));
  submission.request.images = conversation.attachments.images();
  submission.syntax = std::move(prepared.syntax);
  return submission;
}

size_t count_tokens(const Conversation& conversation, const ServedModel& model) {
  return conversation.attachments.expand(model.chat.encode(conversation.chat)).size();
}

Json input_tokens_json(const Conversation& conversation, const ServedModel& model) {
  return {{"object", "response.input_tokens"}, {"input_tokens", count_tokens(conversation, model)}};
}

std::string part_text(const Json& part, Role role, Conversation& conversation) {
  const auto type = required<std::string>(as_object(part, "content[]"), "type");
  if (std::ranges::contains(kTextParts, type)) return required<std::string>(part, "text");
  if (type == "refusal") return required<std::string>(part, "refusal");
  if (type == "tool_reference") {
    return std::format("The tool {} is available.",
                       required<std::string>(part, find_field(part, "name") ? "name" : "tool_name"));
  }
  if (const Json& source = object_field(part, "source"); field<std::string>(source, "type") == "text") {
    return required<std::string>(source, "data");
  }
  const bool sees = conversation.attachments.are_readable();
  const bool is_image = std::ranges::contains(kImageParts, type);
  if (is_image && sees) return attach_image(part, role, conversation);
  const std::string_view readable = sees ? "text and images" : "text";
  if (role == Role::kTool) {
    return std::format("[Content of type '{}' was left out: this model reads only {}.]", type, readable);
  }
  not_supported(
      std::format("message content of type '{}'{}, only {}", type, is_image ? " without --mmproj" : "", readable));
}

std::string read_content(const Json& content, Role role, Conversation& conversation) {
  if (!content.is_array()) return as<std::string>(content, "content");
  std::string text;
  for (const Json& part : content) {
    const std::string more = part_text(part, role, conversation);
    text.append(&part == &content.front() ? "" : separator(text, more)).append(more);
  }
  return text;
}

void append_line(std::string& text, std::string_view line) {
  if (!text.empty() && !line.empty()) text += separator(text, line);
  text += line;
}

ChatMessage& current_turn(std::vector<ChatMessage>& messages, Role role) {
  if (messages.empty() || messages.back().role != role) messages.push_back({.role = role});
  return messages.back();
}

Role role_named(std::string_view name) {
  using enum Role;
  return one_of<Role>(
      name, "role",
      {{"system", kSystem}, {"developer", kSystem}, {"user", kUser}, {"assistant", kAssistant}, {"tool", kTool}});
}

Tool read_tool(const Json& function, std::string_view schema_name) {
  const Json* const schema = find_field(function, schema_name);
  return {.name = required<std::string>(function, "name"),
          .description = field<std::string>(function, "description").value_or(""),
          .parameters = schema ? as_object(*schema, schema_name) : Json()};
}

ToolCall read_call(std::string id, const Json& function, std::string_view arguments_name) {
  ToolCall call{std::move(id), field<std::string>(function, "name").value_or("")};
  if (const Json* arguments = find_field(function, arguments_name)) {
    call.arguments = arguments->is_string() ? arguments->get<std::string>() : to_text(*arguments);
  }
  return call;
}

void read_tool_choice(Conversation& conversation, const std::function<std::string(const Json&)>& name_of) {
  using enum ToolChoice::Mode;
  const auto mode_named = [](const std::string& name) {
    return one_of<ToolChoice::Mode>(name, "tool_choice", {{"auto", kAuto}, {"none", kNone}, {"required", kRequired}});
  };
  const auto named_by = [&](const Json& json) {
    return name_of(find_field(json, "function") ? object_field(json, "function") : json);
  };
  ChatRequest& chat = conversation.chat;
  const Json* const choice = find_field(conversation.fields, "tool_choice");
  if (!choice) return;
  if (!choice->is_object()) {
    chat.tool_choice = {mode_named(as<std::string>(*choice, "tool_choice"))};
  } else if (field<std::string>(*choice, "type") == "allowed_tools") {
    const Json& allowed = find_field(*choice, "allowed_tools") ? object_field(*choice, "allowed_tools") : *choice;
    const std::set names(std::from_range, objects_field(allowed, "tools") | std::views::transform(named_by));
    std::erase_if(chat.tools, [&](const Tool& tool) { return !names.contains(tool.name); });
    chat.tool_choice = {mode_named(field<std::string>(allowed, "mode").value_or("auto"))};
  } else {
    chat.tool_choice = {kNamed, named_by(*choice)};
    if (chat.tool_choice.name.empty())
      fail("'tool_choice' must be auto, none, required or an object that names one tool");
  }
}

}  // namespace gallop
