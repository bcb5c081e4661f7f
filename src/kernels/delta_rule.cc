#include "kernels/delta_rule.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/delta_rule.cc"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gallop::kernels::HWY_NAMESPACE {
namespace {

// The columns of a state are independent, so it is stored as strips of them. A strip stays in the first-level cache
// while all the steps go through it.
template <int kVectors>
struct Strip {
  static constexpr int kWidth = kVectors * kLanes;
  int head_size;
  int column;

  // Leaves the state alone, since S'query after the step follows from S'query before it.
  HWY_INLINE void answer(const DeltaStep& step, const float* state) const {
    VF32 recalled[kVectors], asked[kVectors];
    for (int v = 0; v < kVectors; ++v) recalled[v] = asked[v] = hn::Zero(kF32);
    for (int i = 0; i < head_size; ++i) {
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        const VF32 row = hn::Load(kF32, state + i * kWidth + v * kLanes);
        recalled[v] = hn::MulAdd(row, hn::Set(kF32, step.key[i]), recalled[v]);
        asked[v] = hn::MulAdd(row, hn::Set(kF32, step.query[i]), asked[v]);
      }
    }
    VF32 overlap = hn::Zero(kF32);
    for (int i = 0; i < head_size; i += kLanes) {
      overlap = hn::MulAdd(hn::LoadU(kF32, step.key + i), hn::LoadU(kF32, step.query + i), overlap);
    }
    overlap = hn::SumOfLanes(kF32, overlap);
    const VF32 decay = hn::Set(kF32, step.decay);
    const VF32 scale = hn::Set(kF32, 1 / std::sqrt(static_cast<float>(head_size)));
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      const int at = column + v * kLanes;
      const VF32 error = hn::NegMulAdd(decay, recalled[v], hn::LoadU(kF32, step.value + at));
      const VF32 update = hn::Mul(error, hn::Set(kF32, step.beta));
      hn::StoreU(update, kF32, step.update + at);
      hn::StoreU(hn::Mul(hn::MulAdd(overlap, update, hn::Mul(decay, asked[v])), scale), kF32, step.out + at);
    }
  }

  HWY_INLINE void advance(const DeltaStep& step, const float* from, float* to) const {
    const VF32 decay = hn::Set(kF32, step.decay);
    const float* key = step.key;
    VF32 update[kVectors];
    for (int v = 0; v < kVectors; ++v) update[v] = hn::LoadU(kF32, step.update + column + v * kLanes);
    for (int i = 0; i < head_size; ++i) {
      const VF32 factor = hn::Set(kF32, key[i]);
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
        const int at = i * kWidth + v * kLanes;
        hn::Store(hn::MulAdd(factor, update[v], hn::Mul(decay, hn::Load(kF32, from + at))), kF32, to + at);
      }
    }
  }
};

template <int kVectors>
void run_strips(std::span<const DeltaStep> steps, int head_size, float* state, float* scratch) {
  for (Strip<kVectors> strip{head_size, 0}; strip.column < head_size; strip.column += strip.kWidth) {
    const auto place = [&](int index) {
      return index == 0 ? state + strip.column * head_size : scratch + (index - 1) * strip.kWidth * head_size;
    };
    for (const DeltaStep& step : steps) {
      if (step.query != nullptr) strip.answer(step, place(step.from));
      if (step.to != kNoState) strip.advance(step, place(step.from), place(step.to));
    }
  }
}

}  // namespace

void run_delta_rule(std::span<const DeltaStep> steps, int head_size, float* state, float* scratch) {
  (head_size % Strip<4>::kWidth == 0 ? run_strips<4> : run_strips<1>)(steps, head_size, state, scratch);
}

}  // namespace gallop::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gallop::kernels {

HWY_EXPORT(run_delta_rule);

void run_delta_rule(std::span<const DeltaStep> steps, int head_size, float* state, float* scratch) {
  HWY_DYNAMIC_DISPATCH(run_delta_rule)(steps, head_size, state, scratch);
}

}  // namespace gallop::kernels
#endif
