#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

#include "kernels/cache_page.h"

// Attention starts a fresh softmax in each segment of positions, and folds the segments from left to right.
//
// A draft's key does not lie in the slot of its position, yet its result has the bits of plain decoding: a score does
// not depend on the slot, the maximum and the integer sum of the weights do not depend on order, and values are added
// one at a time in the order of the slots, where those that are hidden add zero.
namespace gallop::kernels {

inline constexpr int kSegment = 512;
// A segment's drafts may lie up to a page beyond its end.
inline constexpr int kMaxSegmentSlots = kSegment + kPageSlots;

// The slots that one query sees, counted from the start of a segment.
struct Sight {
  int first, prefix;  // Those from `first` to before `prefix`. Either may lie outside the segment.
  uint64_t drafts;    // Bit i stands for slot `prefix + i`.
};

// The state of one query's softmax. Its values, summed with the weights exp(score - peak), are kept beside it.
struct Softmax {
  float peak = std::numeric_limits<float>::lowest();
  float weight = 0;
};

struct SegmentTask {
  const PageFormat& format;
  std::span<const std::byte* const> pages;
  int slots;
  Activations queries;  // Already scaled.
  std::span<const Sight> sights;
  float* scratch;  // Aligned, and of segment_scratch() floats.
};

constexpr size_t segment_scratch(int queries, int head_size) {
  return size_t{1} * queries * kMaxSegmentSlots + kMaxTileRows * head_size;
}

// Sets each query's softmax, and its head of `sums`.
void attend(const SegmentTask& task, Softmax* softmaxes, float* sums);

// Adds the next segment to a query's total.
void fold(Softmax& total, std::span<float> total_sum, Softmax segment, const float* segment_sum);

}  // namespace gallop::kernels
