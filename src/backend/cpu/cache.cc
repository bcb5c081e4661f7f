#include "backend/cpu/cache.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "kernels/elementwise.h"

namespace gallop::cpu {

using kernels::kPageSlots;

void RopeTable::prepare(const Rope& rope, std::span<const Position> positions) {
  if (std::exchange(rope_, &rope) == &rope) return;
  cosines_.clear();
  sines_.clear();
  for (const Position& position : positions) {
    for (int pair = 0; const float frequency : rope.frequencies) {
      const float angle = static_cast<float>(position[rope.axis(pair++)]) * frequency;
      cosines_.push_back(rope.magnitude * std::cos(angle));
      sines_.push_back(rope.magnitude * std::sin(angle));
    }
  }
}

void RopeTable::place(std::span<const float> head, const std::optional<Norm>& norm, int row, float* out) const {
  if (norm) {
    kernels::rms_norm(head, norm->weight, norm->epsilon, out);
  } else {
    std::ranges::copy(head, out);
  }
  const size_t pairs = rope_->frequencies.size();
  kernels::rotate_pairs(out, {cosines_.data() + row * pairs, pairs}, sines_.data() + row * pairs,
                        rope_->adjacent_pairs);
}

Cache::Cache(const AttentionParams& params, const RuntimeOptions& options, size_t offset)
    : params_(params), format_(params.head_size, options.key_type, options.value_type), offset_(offset) {}

std::byte* Cache::page(const Lane& lane, int kv_head, int slot) const {
  return lane.pages[slot / kPageSlots].get() + offset_ + kv_head * format_.bytes();
}

void Cache::store(const Pass& pass, Rows keys, Rows values, RopeTable& rope, ThreadPool& pool) const {
  const int heads = params_.kv_heads;
  rope.prepare(*params_.rope, pass.positions);
  pool.for_each(static_cast<int>(pass.lanes.size()) * heads,
                [&](int task) { store_head(pass.lanes[task / heads], task % heads, keys, values, rope); });
}

void Cache::store_head(const Lane& lane, int kv_head, Rows keys, Rows values, const RopeTable& rope) const {
  const int settled = lane.start - static_cast<int>(lane.accepted.size());
  for (int to = settled; to < lane.start; ++to) {
    const int from = settled + lane.accepted[to - settled];
    if (from == to) continue;
    format_.copy(page(lane, kv_head, from), from % kPageSlots, page(lane, kv_head, to), to % kPageSlots);
  }
  const size_t size = params_.head_size;
  std::array<float, kernels::kMaxHeadSize> key, value;
  for (int i = 0; i < lane.rows(); ++i) {
    const int row = lane.first_row + i;
    if (i + 2 < lane.rows()) {
      prefetch({keys[row + 2] + kv_head * size, size});
      prefetch({values[row + 2] + kv_head * size, size});
    }
    rope.place({keys[row] + kv_head * size, size}, params_.key_norm, row, key.data());
    std::copy_n(values[row] + kv_head * size, size, value.data());
    format_.store({key.data(), size}, {value.data(), size}, page(lane, kv_head, lane.slot(i)),
                  lane.slot(i) % kPageSlots);
  }
}

}  // namespace gallop::cpu
