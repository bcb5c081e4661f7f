#include "kernels/attention.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "kernels/elementwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention.cc"
#include <hwy/foreach_target.h>

#include "kernels/cached_values-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gallop::kernels::HWY_NAMESPACE {
namespace {

constexpr int kRun = kMaxTileRows;  // The slots whose values stay in the first-level cache while all queries use them.
constexpr int kQueriesAtOnce = HWY_REGISTERS >= 32 ? 8 : 6;

// Scores, and then weights, in the order that products write them: by tile, query and slot.
struct Scores {
  float* data;
  int queries;

  HWY_INLINE float* at(int query, unsigned slot) const {
    return data + (slot / kTileRows * queries + query) * kTileRows + slot % kTileRows;
  }
};

const std::byte* keys_at(const SegmentTask& task, int slot) {
  return task.pages[slot / kPageSlots] + task.format.tile_of(slot % kPageSlots);
}

const std::byte* values_at(const SegmentTask& task, int slot) {
  return task.pages[slot / kPageSlots] + task.format.value_of(slot % kPageSlots);
}

void score(const SegmentTask& task, Scores scores) {
  for (int slot = 0; slot < task.slots; slot += kTileRows) {
    const int next = slot + kTileRows;
    const std::byte* ahead = next < task.slots ? keys_at(task, next) : values_at(task, 0);
    task.format.key_kernel().multiply(keys_at(task, slot), task.queries, scores.at(0, slot), ahead);
  }
}

Softmax weigh(Scores scores, int query, Sight sight, int slots) {
  const int end = (slots + kLanes - 1) / kLanes * kLanes;
  for (int slot = 0; slot < std::min({sight.first, sight.prefix, end}); ++slot) *scores.at(query, slot) = -INFINITY;
  for (int slot = std::max(sight.prefix, 0); slot < end; ++slot) {
    const int draft = slot - sight.prefix;
    if (draft >= 64 || (sight.drafts >> draft & 1) == 0) *scores.at(query, slot) = -INFINITY;
  }
  VF32 peak = hn::Set(kF32, Softmax().peak);
  for (int slot = 0; slot < end; slot += kLanes) peak = hn::Max(peak, hn::Load(kF32, scores.at(query, slot)));
  peak = hn::MaxOfLanes(kF32, peak);

  constexpr float kUnit = 1 << 23;
  VI32 units = hn::Zero(kI32);
  for (int slot = 0; slot < end; slot += kLanes) {
    const VF32 weights = exponential(hn::Sub(hn::Load(kF32, scores.at(query, slot)), peak));
    hn::Store(weights, kF32, scores.at(query, slot));
    units = hn::Add(units, hn::NearestInt(hn::Mul(weights, hn::Set(kF32, kUnit))));
  }
  HWY_ALIGN uint32_t lanes[kLanes];
  hn::Store(hn::BitCast(kU32, units), kU32, lanes);
  return {hn::GetLane(peak), static_cast<float>(std::accumulate(lanes, lanes + kLanes, int64_t{0})) / kUnit};
}

// The values of up to kRun slots.
template <class Element>
struct ValueRun {
  const Element* values;
  int head_size;
  int first_slot;
  int slots;
  const std::byte* ahead;  // Prefetched as the sums go on, `ahead_step` bytes for each cache line that they read.
  int ahead_step;

  template <int kQueries, int kVectors>
  HWY_INLINE void add_columns(Scores weights, int query, int column, float* sums) {
    VF32 totals[kQueries][kVectors];
    const auto for_each_total = [&](const auto& body) HWY_ATTR {
      HWY_UNROLL(32)
      for (int i = 0; i < kQueries * kVectors; ++i) {
        body(totals[i / kVectors][i % kVectors],
             sums + (query + i / kVectors) * head_size + column + i % kVectors * kLanes);
      }
    };
    for_each_total([](VF32& total, const float* sum) HWY_ATTR { total = hn::LoadU(kF32, sum); });
    const Element* row = values + column;
    const std::byte* wanted = ahead;
    for (int tile = 0; tile < slots; tile += kTileRows) {
      const float* weight = weights.at(query, first_slot + tile);
      for (const float* last = weight + std::min(kTileRows, slots - tile); weight != last; ++weight, row += head_size) {
        for (int line = 0; line < lines_read(kVectors); ++line, wanted += ahead_step) __builtin_prefetch(wanted);
        VF32 value[kVectors];
        HWY_UNROLL(8)
        for (int v = 0; v < kVectors; ++v) value[v] = load_floats(row + v * kLanes);
        HWY_UNROLL(8)
        for (int q = 0; q < kQueries; ++q) {
          const VF32 factor = hn::Set(kF32, weight[q * kTileRows]);
          HWY_UNROLL(8)
          for (int v = 0; v < kVectors; ++v) totals[q][v] = hn::MulAdd(factor, value[v], totals[q][v]);
        }
      }
    }
    ahead = wanted;
    for_each_total([](VF32 total, float* sum) HWY_ATTR { hn::StoreU(total, kF32, sum); });
  }

  static constexpr int lines_read(int vectors) { return (vectors * kLanes * sizeof(Element) - 1) / kCacheLine + 1; }

  // Enough sums side by side to hide the latency of a multiply-add.
  template <int kQueries, int kVectors = kQueries == 1   ? 8
                                         : kQueries == 2 ? 4
                                                         : 2>
  HWY_NOINLINE void add_queries(Scores weights, int query, float* sums, int column = 0) {
    for (; column + kVectors * kLanes <= head_size; column += kVectors * kLanes) {
      add_columns<kQueries, kVectors>(weights, query, column, sums);
    }
    if constexpr (kVectors > 1) {
      if (column < head_size) add_queries<kQueries, kVectors / 2>(weights, query, sums, column);
    }
  }
};

// `read(bytes, slots)` gives the values of a run as Elements.
template <class Element, class Read>
void add_values(const SegmentTask& task, Scores weights, float* sums, const Read& read) {
  const int head_size = task.format.head_size();
  const int trips = (weights.queries + kQueriesAtOnce - 1) / kQueriesAtOnce;
  const int row_lines = std::max<int>(1, head_size * sizeof(Element) / kCacheLine);
  const int ahead_step = static_cast<int>(task.format.value_bytes()) / (row_lines * trips);
  for (int slot = 0; slot < task.slots; slot += kRun) {
    const int slots = std::min(kRun, task.slots - slot);
    const std::byte* ahead = values_at(task, slot + slots < task.slots ? slot + slots : slot);
    ValueRun<Element> run{read(values_at(task, slot), slots), head_size, slot, slots, ahead, ahead_step};
    for_each_row_group<kQueriesAtOnce>(weights.queries, [&]<int kQueries>(int first) HWY_ATTR {
      run.template add_queries<kQueries>(weights, first, sums);
    });
  }
}

}  // namespace

void attend(const SegmentTask& task, Softmax* softmaxes, float* sums) {
  const Scores scores{task.scratch, task.queries.rows};
  const int head_size = task.format.head_size();
  score(task, scores);
  for (int query = 0; query < scores.queries; ++query) {
    softmaxes[query] = weigh(scores, query, task.sights[query], task.slots);
  }
  std::fill_n(sums, scores.queries * head_size, 0.0F);
  if (task.format.value_type() == TensorType::kF16) {
    return add_values<hwy::float16_t>(task, scores, sums, [](const std::byte* values, int /*slots*/) {
      return reinterpret_cast<const hwy::float16_t*>(values);
    });
  }
  float* decoded = task.scratch + scores.queries * kMaxSegmentSlots;
  add_values<float>(task, scores, sums, [&](const std::byte* values, int slots) HWY_ATTR {
    decode_values(task.format.value_type(), values, std::span(decoded, slots * head_size));
    return decoded;
  });
}

}  // namespace gallop::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gallop::kernels {

HWY_EXPORT(attend);

void attend(const SegmentTask& task, Softmax* softmaxes, float* sums) {
  HWY_DYNAMIC_DISPATCH(attend)(task, softmaxes, sums);
}

void fold(Softmax& total, std::span<float> total_sum, Softmax segment, const float* segment_sum) {
  if (segment.weight == 0) return;
  const float peak = std::max(total.peak, segment.peak);
  const float keep = std::exp(total.peak - peak);
  const float add = std::exp(segment.peak - peak);
  blend(total_sum, keep, segment_sum, add);
  total = {peak, total.weight * keep + segment.weight * add};
}

}  // namespace gallop::kernels
#endif
