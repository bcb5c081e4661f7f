#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "backend/snapshot.h"
#include "base/token.h"

namespace gallop {

// All that the target and its drafters have made of one text.
struct Checkpoint {
  int owner = 0;
  std::vector<Token> tokens;
  std::vector<Snapshot> parts;  // The target's, then that of each drafter that has state. A drafter's may be empty.

  int length() const { return static_cast<int>(tokens.size()); }
};

using SharedCheckpoint = std::shared_ptr<const Checkpoint>;

// What a request may take from the cache.
struct Wanted {
  int owner = 0;
  std::span<const Token> text;
};

inline int common_prefix(std::span<const Token> a, std::span<const Token> b) {
  return static_cast<int>(std::ranges::mismatch(a, b).in1 - a.begin());
}

inline bool is_prefix(std::span<const Token> prefix, std::span<const Token> text) {
  return prefix.size() <= text.size() && std::ranges::equal(prefix, text.first(prefix.size()));
}

// For how many tokens of `text` a state that has read `held` can stand.
inline int usable_prefix(std::span<const Token> held, std::span<const Token> text, bool rewinds) {
  if (rewinds) return common_prefix(held, text);
  return is_prefix(held, text) ? static_cast<int>(held.size()) : 0;
}

}  // namespace gallop
