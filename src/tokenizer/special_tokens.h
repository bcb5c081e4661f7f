#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "tokenizer/vocabulary.h"

namespace gallop {

// Finds the control and user-defined tokens, which are cut out of a text before anything is merged.
class SpecialTokens {
 public:
  explicit SpecialTokens(const Vocabulary& vocabulary);

  // Most bytes start none, and this is far quicker than match().
  bool may_start_with(char byte) const { return first_bytes_[static_cast<unsigned char>(byte)]; }

  // The longest token that starts `text` and satisfies `allowed(token)`, or kNoToken.
  Token match(std::string_view text, auto allowed) const {
    Token longest = kNoToken;
    int32_t node = kRoot;
    for (const char byte : text) {
      node = child(node, byte);
      if (node == kNone) break;
      if (const Token token = nodes_[node].token; token != kNoToken && allowed(token)) longest = token;
    }
    return longest;
  }

 private:
  static constexpr int32_t kRoot = 0;
  static constexpr int32_t kNone = -1;

  // Of a trie.
  struct Node {
    std::string bytes;  // One for each child.
    std::vector<int32_t> children;
    Token token = kNoToken;
  };

  void add(std::string_view spelling, Token token);

  int32_t child(int32_t node, char byte) const {
    const size_t position = nodes_[node].bytes.find(byte);
    return position == std::string::npos ? kNone : nodes_[node].children[position];
  }

  std::vector<Node> nodes_{1};
  std::array<bool, 256> first_bytes_{};
};

}  // namespace gallop
