#include "chat/prompt/chatml.h"

#include <algorithm>

#include "base/error.h"
#include "chat/reply/tags.h"

namespace gallop {
namespace {

constexpr std::string_view kTurnStart = "<|im_start|>";
constexpr std::string_view kTurnEnd = "<|im_end|>\n";

bool joins_previous(Role role, Role previous) { return role == Role::kTool && previous == Role::kTool; }

}  // namespace

size_t count_chatml_turns(std::span<const Turn> turns) {
  size_t count = 0;
  for (size_t i = 0; i < turns.size(); ++i) count += i == 0 || !joins_previous(turns[i].role, turns[i - 1].role);
  return count;
}

std::vector<size_t> chatml_turn_starts(const jinja::Text& prompt) {
  std::vector<size_t> starts;
  const std::string_view text = prompt.view();
  for (size_t start = text.find(kTurnStart); start != text.npos; start = text.find(kTurnStart, start + 1)) {
    if (!prompt.is_quoted(text.substr(start))) starts.push_back(start);
  }
  return starts;
}

std::vector<LateSystemTurn> extract_late_system(std::vector<Turn>& turns) {
  std::vector<LateSystemTurn> late;
  std::vector<Turn> kept;
  size_t count = 0;
  for (Turn& turn : turns) {
    if (turn.role == Role::kSystem && !kept.empty()) {
      late.push_back({.content = std::move(turn.content), .turns_after = count});
      continue;
    }
    count += kept.empty() || !joins_previous(turn.role, kept.back().role);
    kept.push_back(std::move(turn));
  }
  for (LateSystemTurn& turn : late) turn.turns_after = count - turn.turns_after;
  turns = std::move(kept);
  return late;
}

jinja::Text insert_late_system(const jinja::Text& prompt, std::span<const LateSystemTurn> late,
                               bool has_generation_prompt) {
  std::vector<size_t> starts = chatml_turn_starts(prompt);
  if (!has_generation_prompt) starts.push_back(prompt.size());
  jinja::Text result;
  size_t copied = 0;
  for (const LateSystemTurn& turn : late) {
    if (turn.turns_after >= starts.size()) fail("the chat template leaves no place for a late system message");
    const size_t place = starts[starts.size() - 1 - turn.turns_after];
    result.append_part(prompt, prompt.view().substr(copied, place - copied)).append(kTurnStart).append("system\n");
    result.append_part(turn.content, trim_blanks(turn.content.view())).append(kTurnEnd);
    copied = place;
  }
  result.append_part(prompt, prompt.view().substr(copied));
  return result;
}

}  // namespace gallop
