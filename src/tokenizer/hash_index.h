#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace gallop {

// Finds the entries of an array that its owner keeps. It is a single allocation of positions, where a
// std::unordered_map of a large vocabulary would be a quarter of a million. `matches(position)` says whether an entry
// is the one sought.
class HashIndex {
 public:
  static constexpr int32_t kAbsent = -1;

  explicit HashIndex(size_t capacity = 0) : slots_(std::bit_ceil(2 * capacity + 2), kAbsent) {}

  // The entry must be absent.
  void insert(uint64_t hash, int32_t position) {
    slots_[probe(hash, [](int32_t) { return false; })] = position;
  }

  int32_t find(uint64_t hash, auto matches) const { return slots_[probe(hash, matches)]; }

 private:
  size_t probe(uint64_t hash, auto matches) const {
    constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    size_t slot = (hash * kGoldenRatio) >> (64 - std::countr_zero(slots_.size()));
    while (slots_[slot] != kAbsent && !matches(slots_[slot])) slot = (slot + 1) & (slots_.size() - 1);
    return slot;
  }

  std::vector<int32_t> slots_;
};

}  // namespace gallop
