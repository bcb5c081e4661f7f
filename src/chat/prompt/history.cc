#include "chat/prompt/history.h"

#include <algorithm>
#include <iterator>
#include <unordered_map>

#include "chat/prompt/generic_tools.h"

namespace gallop {
namespace {

void append_paragraph(jinja::Text& text, const jinja::Text& more) {
  if (text.size() > 0 && more.size() > 0) text.append("\n\n");
  text.append(more);
}

// With no opening tag to go by, only the templates' own framing tells a closing tag from a mention of one.
bool closes_thought(std::string_view text, size_t place, const ThoughtTags& tags) {
  if (place == text.npos) return false;
  const std::string_view before = text.substr(0, place);
  const std::string_view after = text.substr(place + tags.close.size());
  return (before.empty() || before.ends_with('\n')) && !before.contains(tags.open) && !before.contains("```") &&
         (trim_front(after).empty() || after.starts_with("\n\n") || after.starts_with("\r\n\r\n"));
}

// The opening tag is missing if the prompt wrote it, and the closing tag if the reply was cut short.
void extract_thought(Turn& turn, const ThoughtTags& tags) {
  if (tags.close.empty()) return;
  std::string_view text = trim_front(turn.content.view());
  size_t end = text.find(tags.close);
  if (text.starts_with(tags.open)) {
    text.remove_prefix(tags.open.size());
    end = std::min(text.find(tags.close), text.size());
  } else if (!turn.reasoning.empty() || !closes_thought(text, end, tags)) {
    return;
  }
  if (turn.reasoning.empty()) turn.reasoning = trim_blanks(text.substr(0, end));
  text.remove_prefix(std::min(end + tags.close.size(), text.size()));
  turn.content = turn.content.extract(text.substr(std::min(text.find_first_not_of("\r\n"), text.size())));
}

// Formats without ids pair a result with its call by place. A result for no call, then a system message, come last.
void order_results(const Turn& caller, std::span<Turn> following) {
  std::unordered_map<std::string_view, size_t> places;
  for (size_t i = 0; i < caller.calls.size(); ++i) places.emplace(caller.calls[i].id, i);
  const auto place_of = [&](const Turn& turn) {
    if (turn.role != Role::kTool) return caller.calls.size() + 1;
    const auto place = places.find(turn.call_id);
    return place == places.end() ? caller.calls.size() : place->second;
  };
  std::ranges::stable_sort(following, {}, place_of);
  for (Turn& turn : following) {
    const size_t place = place_of(turn);
    if (place < caller.calls.size() && turn.name.empty()) turn.name = caller.calls[place].name;
  }
}

// Each call gets a turn of its own, followed by its result.
std::vector<Turn> split_calls(std::vector<Turn> turns) {
  std::vector<Turn> split;
  for (auto next = turns.begin(); next != turns.end();) {
    std::vector<ToolCall> calls = std::exchange(next->calls, {});
    split.push_back(std::move(*next++));
    for (size_t i = 0; i < calls.size(); ++i) {
      if (i > 0) split.push_back({.role = Role::kAssistant});
      split.back().calls = {calls[i]};
      const bool answered = next != turns.end() && next->role == Role::kTool && next->call_id == calls[i].id;
      if (answered) split.push_back(std::move(*next++));
    }
  }
  return split;
}

// Qwen's templates take a user's message that is wrapped in result tags for a result.
bool is_question(const Turn& turn) {
  const std::string_view text = trim_blanks(turn.content.view());
  return turn.role == Role::kUser && !(text.starts_with(kResultOpen) && text.ends_with(kResultClose));
}

void supply_user(std::vector<Turn>& turns, const TemplateTraits& traits, bool has_tools) {
  const auto first = turns.begin() + (turns.front().role == Role::kSystem ? 1 : 0);
  const bool starts_with_user = first != turns.end() && first->role == Role::kUser;
  // Llama's template puts the tools into the first message, whoever wrote it.
  const bool must_start = traits.needs_alternation || (has_tools && traits.tool_format == ToolFormat::kLlamaJson) ||
                          (first != turns.end() && first->role == Role::kTool);
  if ((must_start && !starts_with_user) || (traits.needs_user && std::ranges::none_of(turns, is_question))) {
    turns.insert(first, {.role = Role::kUser});
  }
}

// Joins each turn for which `joins(previous, turn)` holds to the one before it.
void merge_turns(std::vector<Turn>& turns, auto joins) {
  std::vector<Turn> merged;
  for (Turn& turn : turns) {
    if (merged.empty() || !joins(merged.back(), turn)) {
      merged.push_back(std::move(turn));
    } else {
      append_paragraph(merged.back().content, turn.content);
      merged.back().calls = std::move(turn.calls);
    }
  }
  turns = std::move(merged);
}

}  // namespace

std::vector<Turn> read_history(std::span<const ChatMessage> messages, const ThoughtTags& thought) {
  std::vector<Turn> turns;
  for (const ChatMessage& message : messages) {
    Turn turn{.role = message.role,
              .content = jinja::Text(message.content, /*quoted=*/true),
              .call_id = message.call_id,
              .name = message.name};
    if (turn.role == Role::kAssistant) {
      turn.reasoning = message.reasoning;
      turn.calls = message.calls;
      extract_thought(turn, thought);
    }
    if (turn.role == Role::kSystem && turns.size() == 1 && turns.front().role == Role::kSystem) {
      append_paragraph(turns.front().content, turn.content);
    } else {
      turns.push_back(std::move(turn));
    }
  }
  const auto speaks = [](const Turn& turn) { return turn.role == Role::kUser || turn.role == Role::kAssistant; };
  for (auto turn = turns.begin(); turn != turns.end(); ++turn) {
    if (!turn->calls.empty()) order_results(*turn, {turn + 1, std::find_if(turn + 1, turns.end(), speaks)});
  }
  return turns;
}

void fit_history(std::vector<Turn>& turns, const TemplateTraits& traits, std::span<const Tool> tools) {
  if (!traits.tool_format) write_tools_as_text(turns, tools);
  if (!traits.several_calls) turns = split_calls(std::move(turns));
  for (Turn& turn : turns) {
    const bool printable = &turn == turns.data() ? traits.system_role : traits.late_system != LateSystem::kAsUser;
    if (turn.role == Role::kSystem && !printable) turn.role = Role::kUser;
  }
  supply_user(turns, traits, !tools.empty());
  if (traits.needs_alternation) {
    merge_turns(turns, [](const Turn& previous, const Turn& turn) {
      return turn.role == previous.role && turn.role != Role::kTool && previous.calls.empty();
    });
  }
}

}  // namespace gallop
