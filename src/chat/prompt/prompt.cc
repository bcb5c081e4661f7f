#include "chat/prompt/prompt.h"

#include <optional>

#include "base/error.h"
#include "chat/jinja/builtins.h"
#include "chat/jinja/from_json.h"
#include "chat/prompt/chatml.h"
#include "chat/prompt/history.h"

namespace gallop {
namespace {

void fit_effort(Json& variables, const TemplateTraits& traits) {
  const auto effort = variables.find("reasoning_effort");
  if (effort == variables.end() || !effort->is_string()) return;
  const std::string level = effort->get<std::string>();
  const bool means_off = level == "none";
  if (level.empty() || level == "default" || (means_off && !std::ranges::contains(traits.efforts, level))) {
    variables.erase(effort);
  } else {
    *effort = nearest_effort(level, traits);
  }
}

// All but the conversation.
Json option_variables(const ChatRequest& request, const TemplateTraits& traits) {
  const ReasoningOptions& reasoning = request.reasoning;
  if (!request.template_variables.is_object()) fail("the chat template's variables must be an object");
  Json variables = reasoning.preserve ? preserve_variables(*reasoning.preserve) : Json::object();
  variables["reasoning_effort"] = reasoning.effort;
  if (reasoning.enabled || traits.expects_thinking_switch)
    variables["enable_thinking"] = reasoning.enabled.value_or(true);
  // Llama 3.1 would give a date in 2024, and FireFunction fails without the last two.
  variables.update(
      {{"date_string", jinja::local_time("%d %b %Y")}, {"datetime", jinja::local_time("%b %d %Y")}, {"functions", ""}});
  if (reasoning.effort == "none" || request.template_variables.value("reasoning_effort", Json()) == "none") {
    variables["enable_thinking"] = false;
  }
  for (const auto& [name, value] : request.template_variables.items()) {
    if (name == "enable_thinking" && value.is_null()) continue;
    // A template would take the string "false" for true.
    if (name == "enable_thinking" && !value.is_boolean()) fail("'enable_thinking' must be true or false");
    variables[name] = value;
  }
  fit_effort(variables, traits);
  return variables;
}

// Removes the final message of the assistant, if the reply is to continue it.
std::optional<Turn> take_prefill(std::vector<Turn>& turns, const ChatRequest& request) {
  const bool can_continue = turns.size() > 1 && turns.back().role == Role::kAssistant && turns.back().calls.empty();
  if (request.prefill == Prefill::kOff) return std::nullopt;
  if (request.prefill == Prefill::kAuto && !(can_continue && request.add_generation_prompt)) return std::nullopt;
  if (!can_continue)
    fail("to be continued, the final message must be the assistant's, follow another and make no call");
  Turn begun = std::move(turns.back());
  turns.pop_back();
  return begun;
}

ReplyStart start_after(const jinja::Text& text, const ThoughtTags& tags) {
  const std::string_view trimmed = trim_blanks(text.view());
  const auto ends_with = [&](std::string_view tag) {
    return !tag.empty() && trimmed.ends_with(tag) && !text.is_quoted(trimmed.substr(trimmed.size() - tag.size()));
  };
  if (ends_with(tags.open)) return ReplyStart::kThought;
  return ends_with(tags.close) ? ReplyStart::kAfterThought : ReplyStart::kFresh;
}

void close_thought(Prompt& prompt, const ThoughtTags& tags) {
  prompt.text.append("\n").append(tags.close).append("\n\n");
  prompt.start = ReplyStart::kAfterThought;
}

void append_prefill(Prompt& prompt, const Turn& begun, Prefill prefill, const ThoughtTags& tags) {
  const bool in_thought = prefill == Prefill::kReasoning || (prefill == Prefill::kAuto && begun.content.size() == 0);
  const bool can_think = !tags.close.empty() && prompt.start != ReplyStart::kAfterThought;
  if (prefill == Prefill::kReasoning && !can_think) fail("reasoning cannot be continued, because thinking is off");
  if (can_think && !begun.reasoning.empty()) {
    if (prompt.start == ReplyStart::kFresh) prompt.text.append(tags.open).append("\n");
    prompt.text.append(in_thought ? begun.reasoning : trim_blanks(begun.reasoning), /*quoted=*/true);
    prompt.start = ReplyStart::kMidThought;
  }
  if (in_thought) return;
  if (prompt.start == ReplyStart::kThought || prompt.start == ReplyStart::kMidThought) close_thought(prompt, tags);
  prompt.text.append(begun.content);
  prompt.begun_answer = begun.content.view();
  if (!prompt.begun_answer.empty()) prompt.start = ReplyStart::kMidAnswer;
}

Prompt render_prompt(const ChatRequest& request, const ChatTemplate& chat_template, const TemplateTraits& traits) {
  std::vector<Turn> turns = read_history(request.messages, traits.thought);
  const std::optional<Turn> begun = take_prefill(turns, request);
  const bool opens_turn = request.add_generation_prompt || begun;
  fit_history(turns, traits, request.tools);
  std::vector<LateSystemTurn> late;
  if (traits.late_system == LateSystem::kChatMlTurn) late = extract_late_system(turns);

  const Json options = option_variables(request, traits);
  jinja::Dict variables = jinja::from_json_object(options);
  variables.set(jinja::Text("messages"), messages_variable(turns));
  variables.set(jinja::Text("add_generation_prompt"), opens_turn);
  if (traits.tool_format && !request.tools.empty()) variables.set(jinja::Text("tools"), tools_variable(request.tools));

  Prompt prompt{.text = chat_template.run(std::move(variables)), .may_think = options.value("enable_thinking", true)};
  if (!late.empty()) prompt.text = insert_late_system(prompt.text, late, opens_turn);
  prompt.start = start_after(prompt.text, traits.thought);
  // Some templates open a thought whatever they are told.
  if (!prompt.may_think && prompt.start == ReplyStart::kThought) close_thought(prompt, traits.thought);
  if (begun) append_prefill(prompt, *begun, request.prefill, traits.thought);
  return prompt;
}

}  // namespace

Prompt write_prompt(const ChatRequest& request, const ChatTemplate& chat_template, const TemplateTraits& traits) {
  if (request.messages.empty()) fail("'messages' may not be empty");
  try {
    return render_prompt(request, chat_template, traits);
  } catch (const Error&) {
    if (traits.tool_format != ToolFormat::kHermesJson || request.tools.empty()) throw;
  }
  // Hermes's template recurses without end on the type "null". The generic format asks for the same calls.
  TemplateTraits generic = traits;
  generic.tool_format.reset();
  return render_prompt(request, chat_template, generic);
}

}  // namespace gallop
