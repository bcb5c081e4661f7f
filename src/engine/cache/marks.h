#pragma once

#include <span>
#include <vector>

#include "base/token.h"
#include "tokenizer/tokenizer.h"

// Where in a prompt to keep the recurrent state, which cannot be wound back later.
namespace gallop {

// A checkpoint closer than this to the one before saves less than it costs.
inline constexpr int kLeastCheckpointGap = 16;

// Where the content of each message but the first begins: after the line that names its role. A template keeps the
// text before such a place as it is when it drops a thought, and so does a client that edits the message. The text
// after an image counts as a message too, since the next request may ask something else about it.
std::vector<int> message_starts(std::span<const Token> prompt, const Tokenizer& tokenizer);

struct PromptOutline {
  int length = 0;
  std::span<const int> message_starts;
  int resumed = 0;  // Tokens that come from the cache.
  int parted = 0;   // Tokens in common with some cached text.
};

// The lengths at which to make checkpoints, in rising order: at the end of the first message, at the last few
// messages and ever more thinly at those before, where the prompt parts from the cache, and at least every `spacing`.
std::vector<int> checkpoint_marks(const PromptOutline& prompt, int spacing);

}  // namespace gallop
