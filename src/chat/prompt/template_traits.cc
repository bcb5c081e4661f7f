#include "chat/prompt/template_traits.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/error.h"
#include "chat/jinja/from_json.h"
#include "chat/prompt/chatml.h"
#include "chat/prompt/turn.h"

namespace gallop {
namespace {

constexpr auto kEfforts = std::to_array<std::string_view>({"none", "minimal", "low", "medium", "high", "xhigh", "max"});

constexpr auto kThoughtTags =
    std::to_array<ThoughtTags>({{"<think>", "</think>"}, {"[THINK]", "[/THINK]"}, {"<seed:think>", "</seed:think>"}});

// How each format prints the sample's first call, without white space.
constexpr auto kSampleCalls = std::to_array<std::pair<ToolFormat, std::string_view>>({
    {ToolFormat::kQwenXml, "<tool_call><function=probe><parameter=key>Value1</parameter></function></tool_call>"},
    {ToolFormat::kHermesJson, R"(<tool_call>{"name":"probe","arguments":{"key":"Value1"}}</tool_call>)"},
    {ToolFormat::kLlamaJson, R"(<|end_header_id|>{"name":"probe","parameters":{"key":"Value1"}})"},
});

Turn sample(Role role, std::string_view content) { return {.role = role, .content = jinja::Text(content)}; }

// A question, then `count` calls and their results.
std::vector<Turn> sample_round(int count) {
  std::vector<Turn> turns = {sample(Role::kUser, "Question1"), sample(Role::kAssistant, "")};
  for (int i = 1; i <= count; ++i) {
    const std::string id = std::format("call{:05}", i);
    turns[1].calls.push_back({.id = id, .name = "probe", .arguments = std::format(R"({{"key": "Value{}"}})", i)});
    turns.push_back({.role = Role::kTool, .content = jinja::Text("Result1"), .call_id = id, .name = "probe"});
  }
  return turns;
}

bool holds_in_order(std::string_view text, std::initializer_list<std::string_view> parts) {
  size_t position = 0;
  return std::ranges::all_of(parts, [&](auto part) { return (position = text.find(part, position)) != text.npos; });
}

class Prober {
 public:
  explicit Prober(const ChatTemplate& chat_template) : template_(chat_template) {}

  void probe_tools(TemplateTraits& traits) const {
    const Json parameters = Json::parse(R"({"type": "object", "properties": {"key": {"type": "string"}}})");
    const std::array tools = {Tool{.name = "probe", .description = "Purpose1", .parameters = parameters}};
    std::string text = print(sample_round(1), Json::object(), tools);
    std::erase_if(text, is_blank);
    for (const auto& [format, call] : kSampleCalls) {
      if (holds_in_order(text, {"Purpose1", call, "Result1"})) traits.tool_format = format;
    }
    if (traits.tool_format) traits.several_calls = print(sample_round(2), Json::object(), tools).contains("Value2");
  }

  void probe_roles(TemplateTraits& traits) const {
    traits.typed_content = prints_parts();
    traits.string_content = print({question_}).contains("Question1");
    // Let such a template say for itself what it wants.
    if (!traits.string_content) return;
    traits.system_role = print({rule_, question_}).contains("Rule1");
    traits.needs_user = !print({rule_, answer_}).contains("Answer1") || !print({rule_}).contains("Rule1");
    traits.needs_alternation =
        !holds_in_order(print({question_, next_question_, answer_}), {"Question1", "Question2", "Answer1"});
    if (!holds_in_order(print({question_, answer_, rule_, next_question_}), {"Answer1", "Rule1", "Question2"})) {
      traits.late_system = traits.system_role && is_chatml(traits) ? LateSystem::kChatMlTurn : LateSystem::kAsUser;
    }
  }

  void probe_reasoning(TemplateTraits& traits) const {
    Turn thoughtful = answer_;
    thoughtful.reasoning = "Thought1";
    traits.can_preserve_reasoning =
        print({question_, thoughtful, next_question_}, preserve_variables(true)).contains("Thought1");
    const std::string& source = template_.source();
    traits.expects_thinking_switch = source.contains("enable_thinking") && !source.contains("enable_thinking is ") &&
                                     !source.contains("enable_thinking |") && !source.contains("enable_thinking|");
    if (!source.contains("reasoning_effort")) return;
    for (const std::string_view level : kEfforts) {
      const bool taken = !print({question_}, {{"enable_thinking", true}, {"reasoning_effort", level}}).empty();
      (taken ? traits.efforts : traits.rejected_efforts).push_back(level);
    }
    if (traits.efforts.empty()) traits.rejected_efforts.clear();
  }

 private:
  // Empty if the template fails.
  jinja::Text try_run(jinja::Dict variables) const {
    variables.set(jinja::Text("add_generation_prompt"), true);
    try {
      return template_.run(std::move(variables));
    } catch (const Error&) {
      return {};
    }
  }

  std::string print(const std::vector<Turn>& turns, const Json& extra = Json::object(),
                    std::span<const Tool> tools = {}) const {
    jinja::Dict variables = jinja::from_json_object(extra);
    variables.set(jinja::Text("messages"), messages_variable(turns));
    if (!tools.empty()) variables.set(jinja::Text("tools"), tools_variable(tools));
    return std::string(try_run(std::move(variables)).view());
  }

  bool prints_parts() const {
    const Json variables =
        Json::parse(R"({"messages": [{"role": "user", "content": [{"type": "text", "text": "Part1"}]}]})");
    const jinja::Text text = try_run(jinja::from_json_object(variables));
    return text.view().contains("Part1") && !text.view().contains("'type'");
  }

  // Whether each message, or run of results, is one turn of ChatML.
  bool is_chatml(const TemplateTraits& traits) const {
    const auto starts = [&](const std::vector<Turn>& turns) { return chatml_turn_starts(jinja::Text(print(turns))); };
    std::vector<Turn> turns = traits.tool_format && traits.several_calls ? sample_round(2) : std::vector{question_};
    turns.insert(turns.begin(), rule_);
    turns.insert(turns.end(), {answer_, next_question_});
    return starts(turns).size() + 2 == starts({rule_, question_}).size() + count_chatml_turns(turns);
  }

  const ChatTemplate& template_;
  const Turn rule_ = sample(Role::kSystem, "Rule1");
  const Turn question_ = sample(Role::kUser, "Question1");
  const Turn answer_ = sample(Role::kAssistant, "Answer1");
  const Turn next_question_ = sample(Role::kUser, "Question2");
};

// A model may think though its template, such as plain ChatML, never mentions it.
ThoughtTags find_thought_tags(std::string_view source, const Tokenizer& tokenizer) {
  for (const ThoughtTags& tags : kThoughtTags) {
    if (source.contains(tags.open) || source.contains(tags.close)) return tags;
  }
  for (const ThoughtTags& tags : kThoughtTags) {
    if (tokenizer.encode(tags.close).size() == 1) return tags;
  }
  return {};
}

}  // namespace

TemplateTraits probe_template(const ChatTemplate& chat_template, const Tokenizer& tokenizer) {
  TemplateTraits traits{.thought = find_thought_tags(chat_template.source(), tokenizer)};
  const Prober prober(chat_template);
  prober.probe_tools(traits);
  prober.probe_roles(traits);
  prober.probe_reasoning(traits);
  return traits;
}

std::string_view nearest_effort(std::string_view effort, const TemplateTraits& traits) {
  if (!std::ranges::contains(traits.rejected_efforts, effort)) return effort;
  const auto distance = [&](std::string_view level) {
    // No other level may become "none", which would turn thinking off.
    if (level == kEfforts.front()) return std::ssize(kEfforts);
    return std::abs(std::ranges::find(kEfforts, level) - std::ranges::find(kEfforts, effort));
  };
  return std::ranges::min(traits.efforts | std::views::reverse, {}, distance);
}

Json preserve_variables(bool preserve) {
  return {{"preserve_thinking", preserve},
          {"clear_thinking", !preserve},
          {"truncate_history_thinking", !preserve},
          {"drop_thinking", !preserve}};
}

}  // namespace gallop
