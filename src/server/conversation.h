#pragma once

#include <vector>

#include "base/json.h"
#include "base/token.h"
#include "server/served_model.h"

namespace gallop {

// The prompt for a body in the shape of OpenAI's chat completions. If the last message is the assistant's, the prompt
// ends inside it, so that the reply continues it.
std::vector<Token> chat_prompt(const Json& body, const ServedModel& model);

}  // namespace gallop
