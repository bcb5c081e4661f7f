#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>

#include "base/memory.h"

// Counts are rounded up, so that few graphs serve all passes.
namespace gallop::ggml {

inline constexpr int kWidestBucket = 32;

// Narrow passes are the common ones, and there a spare row costs the most.
inline int bucket(size_t count) {
  const int step = count <= 8 ? 1 : count <= 16 ? 4 : count <= 64 ? 8 : kWidestBucket;
  return round_up(static_cast<int>(count), step);
}

// For what costs little beside a row, and would otherwise multiply the number of graphs.
inline int coarse_bucket(size_t count) {
  return count > 64 ? bucket(count) : static_cast<int>(std::bit_ceil(std::max<size_t>(count, 8)));
}

}  // namespace gallop::ggml
