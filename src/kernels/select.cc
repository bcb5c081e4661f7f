#include "kernels/select.h"

#include <algorithm>
#include <cassert>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/select.cc"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gallop::kernels::HWY_NAMESPACE {
namespace {

constexpr float kMinusInfinity = -std::numeric_limits<float>::infinity();

// Four vectors at a time, so that a sweep is bound by its loads, not by a branch or a chain of results.
struct Run {
  static constexpr size_t kSize = 4 * kLanes;

  VF32 a, b, c, d;

  HWY_INLINE VF32 largest() const { return hn::Max(hn::Max(a, b), hn::Max(c, d)); }
};

// Calls `visit(run, index of its first value)`. The last run is filled up with `padding`.
template <class Visit>
HWY_INLINE void for_each_run(std::span<const float> values, float padding, const Visit& visit) {
  const auto load = [](const float* from) HWY_ATTR {
    return Run{hn::LoadU(kF32, from), hn::LoadU(kF32, from + kLanes), hn::LoadU(kF32, from + 2 * kLanes),
               hn::LoadU(kF32, from + 3 * kLanes)};
  };
  size_t first = 0;
  for (; first + Run::kSize <= values.size(); first += Run::kSize) visit(load(&values[first]), first);
  if (first == values.size()) return;
  float last[Run::kSize];
  std::ranges::fill(last, padding);
  std::ranges::copy(values.subspan(first), last);
  visit(load(last), first);
}

// A bit for each value of the run that exceeds `threshold`.
HWY_INLINE uint64_t above(const Run& run, VF32 threshold) {
  const auto bits = [&](VF32 values) HWY_ATTR { return hn::BitsFromMask(kF32, hn::Gt(values, threshold)); };
  return bits(run.a) | bits(run.b) << kLanes | bits(run.c) << 2 * kLanes | bits(run.d) << 3 * kLanes;
}

constexpr auto kRanksBefore = [](const Candidate& a, const Candidate& b) {
  return a.logit > b.logit || (a.logit == b.logit && a.token < b.token);
};

// `heap` has its worst candidate in front.
HWY_NOINLINE void offer(std::span<Candidate> heap, Candidate candidate) {
  if (candidate.logit <= heap.front().logit) return;
  std::ranges::pop_heap(heap, kRanksBefore);
  heap.back() = candidate;
  std::ranges::push_heap(heap, kRanksBefore);
}

}  // namespace

void top_k(std::span<const float> logits, std::span<Candidate> best) {
  assert(best.size() <= logits.size());
  if (best.empty()) return;
  for (size_t i = 0; i < best.size(); ++i) best[i] = {static_cast<Token>(i), logits[i]};
  std::ranges::make_heap(best, kRanksBefore);
  VF32 threshold = hn::Set(kF32, best.front().logit);
  for_each_run(logits.subspan(best.size()), kMinusInfinity, [&](const Run& run, size_t first) HWY_ATTR {
    if (HWY_LIKELY(hn::AllFalse(kF32, hn::Gt(run.largest(), threshold)))) return;
    for (uint64_t bits = above(run, threshold); bits != 0; bits &= bits - 1) {
      const size_t index = best.size() + first + hwy::Num0BitsBelowLS1Bit_Nonzero64(bits);
      offer(best, {static_cast<Token>(index), logits[index]});
    }
    threshold = hn::Set(kF32, best.front().logit);
  });
  std::ranges::sort(best, kRanksBefore);
}

bool all_finite(std::span<const float> values) {
  // As integers, the magnitudes of infinity and NaN are the largest.
  const auto magnitude = [](VF32 value) HWY_ATTR { return hn::BitCast(kI32, hn::Abs(value)); };
  VI32 largest = hn::Zero(kI32);
  for_each_run(values, 0, [&](const Run& run, size_t /*first*/) HWY_ATTR {
    const VI32 first_half = hn::Max(magnitude(run.a), magnitude(run.b));
    largest = hn::Max(largest, hn::Max(first_half, hn::Max(magnitude(run.c), magnitude(run.d))));
  });
  return hn::AllTrue(kF32, hn::IsFinite(hn::BitCast(kF32, largest)));
}

float log_sum_exp(std::span<const float> logits) {
  VF32 peak = hn::Set(kF32, kMinusInfinity);
  for_each_run(logits, kMinusInfinity,
               [&](const Run& run, size_t /*first*/) HWY_ATTR { peak = hn::Max(peak, run.largest()); });
  peak = hn::MaxOfLanes(kF32, peak);
  if (std::isinf(hn::GetLane(peak))) return hn::GetLane(peak);

  // A compensated sum: a long tail of tiny terms would vanish beside the peak's.
  VF32 sum = hn::Zero(kF32);
  VF32 lost = hn::Zero(kF32);
  const auto term = [&](VF32 logit) HWY_ATTR { return exponential(hn::Sub(logit, peak)); };
  for_each_run(logits, kMinusInfinity, [&](const Run& run, size_t /*first*/) HWY_ATTR {
    const VF32 terms = hn::Add(hn::Add(hn::Add(term(run.a), term(run.b)), hn::Add(term(run.c), term(run.d))), lost);
    const VF32 next = hn::Add(sum, terms);
    lost = hn::Sub(terms, hn::Sub(next, sum));
    sum = next;
  });
  return hn::GetLane(peak) + std::log(hn::ReduceSum(kF32, sum));
}

}  // namespace gallop::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gallop::kernels {

HWY_EXPORT(top_k);
HWY_EXPORT(all_finite);
HWY_EXPORT(log_sum_exp);

void top_k(std::span<const float> logits, std::span<Candidate> best) { HWY_DYNAMIC_DISPATCH(top_k)(logits, best); }

bool all_finite(std::span<const float> values) { return HWY_DYNAMIC_DISPATCH(all_finite)(values); }

float log_sum_exp(std::span<const float> logits) { return HWY_DYNAMIC_DISPATCH(log_sum_exp)(logits); }

void to_shares(std::span<Candidate> best) {
  const float peak = best.front().logit;
  float total = 0;
  for (Candidate& each : best) total += each.logit = std::exp(each.logit - peak);
  for (Candidate& each : best) each.logit /= total;
}

}  // namespace gallop::kernels
#endif
