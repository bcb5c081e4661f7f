#pragma once

#include <span>
#include <vector>

#include "chat/prompt/template_traits.h"
#include "chat/prompt/turn.h"

namespace gallop {

// Undoes the habits of clients: leading system messages become one, a thought replayed inside content becomes
// reasoning, and results follow their calls directly, in the calls' order.
std::vector<Turn> read_history(std::span<const ChatMessage> messages, const ThoughtTags& thought);

// Reshapes the turns into ones that the template can print, losing no text. It leaves late system messages to
// chatml.h where the traits say so.
void fit_history(std::vector<Turn>& turns, const TemplateTraits& traits, std::span<const Tool> tools);

}  // namespace gallop
