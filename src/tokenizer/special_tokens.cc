#include "tokenizer/special_tokens.h"

namespace gallop {

SpecialTokens::SpecialTokens(const Vocabulary& vocabulary) {
  for (Token token = 0; token < vocabulary.size(); ++token) {
    if (vocabulary.is_control(token) || vocabulary.kind(token) == TokenKind::kUserDefined) {
      add(vocabulary.piece(token), token);
    }
  }
  for (const unsigned char byte : nodes_[kRoot].bytes) first_bytes_[byte] = true;
}

void SpecialTokens::add(std::string_view spelling, Token token) {
  int32_t node = kRoot;
  for (const char byte : spelling) {
    if (child(node, byte) == kNone) {
      nodes_[node].bytes.push_back(byte);
      nodes_[node].children.push_back(static_cast<int32_t>(nodes_.size()));
      nodes_.emplace_back();
    }
    node = child(node, byte);
  }
  if (nodes_[node].token == kNoToken) nodes_[node].token = token;
}

}  // namespace gallop
