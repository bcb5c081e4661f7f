#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/token.h"

namespace gallop {

// A stretch of the text being encoded.
struct Symbol {
  Token token;
  uint32_t begin;
  uint32_t end;
};

struct Merge {
  double cost;
  Token token;
};

// The loop that both kinds of BPE share: join the cheapest pair of neighbours, the leftmost among equals, until no pair
// can be joined. It takes O(n log n). One object serves many words without allocating again.
class PairMerger {
 public:
  void add(Symbol symbol) {
    const auto position = static_cast<int32_t>(links_.size());
    if (position == kMostSymbols) fail("a run of over {} characters without a break cannot be tokenised", kMostSymbols);
    links_.push_back({.symbol = symbol, .previous = position - 1, .next = position + 1});
  }

  // Merges the symbols added since the last call. `find(left, right)` gives a pair's std::optional<Merge>, and
  // `emit(symbol)` receives those that remain, in order.
  void run(auto find, auto emit) {
    const auto count = static_cast<int32_t>(links_.size());
    const auto offer = [&](int32_t left) {
      if (left < 0 || links_[left].next == count) return;
      const Symbol& right = links_[links_[left].next].symbol;
      if (const std::optional<Merge> merge = find(links_[left].symbol, right)) push({*merge, left, right.end});
    };
    for (int32_t left = 0; left < count; ++left) offer(left);
    while (!heap_.empty()) {
      const Pair pair = pop();
      if (is_stale(pair)) continue;
      join(pair);
      offer(links_[pair.left].previous);
      offer(pair.left);
    }
    for (int32_t i = 0; i < count; i = links_[i].next) emit(links_[i].symbol);
    links_.clear();
  }

 private:
  // Each takes some 70 bytes and half a microsecond, and no context holds so many.
  static constexpr int32_t kMostSymbols = 1 << 21;
  static constexpr int32_t kAbsorbed = INT32_MAX;

  struct Link {
    Symbol symbol;
    int32_t previous;
    int32_t next;  // Or kAbsorbed.
  };

  struct Pair {
    Merge merge;
    int32_t left;
    uint32_t end;
  };

  static constexpr auto kLater = [](const Pair& a, const Pair& b) {
    return std::tie(a.merge.cost, a.left) > std::tie(b.merge.cost, b.left);
  };

  void push(const Pair& pair) {
    heap_.push_back(pair);
    std::ranges::push_heap(heap_, kLater);
  }

  Pair pop() {
    std::ranges::pop_heap(heap_, kLater);
    const Pair pair = heap_.back();
    heap_.pop_back();
    return pair;
  }

  // Symbols only grow, so a pair that still ends in the same place is the same pair.
  bool is_stale(const Pair& pair) const {
    const int32_t right = links_[pair.left].next;
    return right >= std::ssize(links_) || links_[right].symbol.end != pair.end;
  }

  void join(const Pair& pair) {
    Link& left = links_[pair.left];
    left.symbol.token = pair.merge.token;
    left.symbol.end = pair.end;
    left.next = std::exchange(links_[left.next].next, kAbsorbed);
    if (left.next < std::ssize(links_)) links_[left.next].previous = pair.left;
  }

  std::vector<Link> links_;
  std::vector<Pair> heap_;
};

}  // namespace gallop
