#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "tokenizer/tokenizer.h"

namespace gallop {

// The tokens of `text` in the middle of a reply: without the space that SentencePiece puts in front, and with no
// control token.
inline std::vector<Token> encode_continuation(const Tokenizer& tokenizer, std::string_view text) {
  std::vector<Token> tokens = tokenizer.encode(text, {.parse_special = false});
  if (tokenizer.decode(tokens) == text) return tokens;
  tokens = tokenizer.encode(std::string("\n").append(text), {.parse_special = false});
  const auto newline = std::ranges::find_if(tokens, [&](Token t) { return tokenizer.piece(t).contains('\n'); });
  if (newline != tokens.end()) tokens.erase(tokens.begin(), newline + 1);
  return tokens;
}

}  // namespace gallop
