#pragma once

#include <span>
#include <vector>

#include "chat/prompt/turn.h"

// Qwen3.5 and later raise on a late system message, or drop it. Passing it as the user's would end the run of turns
// whose reasoning they keep, and so change the prompt before it. We write its turn into the prompt instead.

namespace gallop {

struct LateSystemTurn {
  jinja::Text content;
  size_t turns_after;
};

// A run of results is one turn.
size_t count_chatml_turns(std::span<const Turn> turns);
std::vector<size_t> chatml_turn_starts(const jinja::Text& prompt);

// Takes out each system message but the first turn's, for insert_late_system() to put into the prompt.
std::vector<LateSystemTurn> extract_late_system(std::vector<Turn>& turns);
jinja::Text insert_late_system(const jinja::Text& prompt, std::span<const LateSystemTurn> late,
                               bool has_generation_prompt);

}  // namespace gallop
