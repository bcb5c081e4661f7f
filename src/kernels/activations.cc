#include "kernels/activations.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/activations.cc"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gallop::kernels::HWY_NAMESPACE {
namespace {

constexpr float kLeastPeak = 1e-30F;

// Magnitudes are compared as integers, among which NaN is the largest, so that it reaches the scale.
HWY_INLINE VI32 magnitudes(const float* values) { return hn::BitCast(kI32, hn::Abs(hn::LoadU(kF32, values))); }

HWY_INLINE void store_codes(const float* values, VF32 factors, int8_t* codes) {
  const hn::Rebind<int8_t, decltype(kF32)> narrow;
  hn::StoreU(hn::DemoteTo(narrow, hn::NearestInt(hn::Mul(hn::LoadU(kF32, values), factors))), narrow, codes);
}

// Returns the scale.
template <int kCount>
HWY_INLINE float quantize(const float* values, int8_t* codes) {
  VI32 largest = hn::Zero(kI32);
  for (int i = 0; i < kCount; i += kLanes) largest = hn::Max(largest, magnitudes(values + i));
  const VF32 peak = hn::BitCast(kF32, hn::MaxOfLanes(kI32, largest));
  const VF32 factor = hn::Div(hn::Set(kF32, 127), hn::Max(peak, hn::Set(kF32, kLeastPeak)));
  for (int i = 0; i < kCount; i += kLanes) store_codes(values + i, factor, codes + i);
  return hn::GetLane(peak) * (1.0F / 127);
}

constexpr hn::Full128<int8_t> kRun;

// The sums of the first two of every four of 16 codes, and of the last two.
HWY_INLINE std::array<int, 2> half_sums(const int8_t* codes) {
  const hn::Full128<uint8_t> bytes;
  const auto order = hn::Dup128VecFromValues(bytes, 0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15);
  const auto sorted = hn::TableLookupBytes(hn::Load(kRun, codes), order);
  const auto sums = hn::SumsOf8(hn::Xor(sorted, hn::Set(bytes, 128)));
  return {static_cast<int>(hn::GetLane(sums)) - 8 * 128, static_cast<int>(hn::ExtractLane(sums, 1)) - 8 * 128};
}

HWY_INLINE int sum_of_16(const int8_t* codes) {
  const auto [first, second] = half_sums(codes);
  return first + second;
}

void store_super_block(const float* values, SuperBlockSpan& span) {
  span.scale = quantize<kSpan>(values, span.codes);
  const auto place = [](int index) { return (index & ~3) | (index & 1) << 1 | (index & 2) >> 1; };
  std::ranges::fill(span.sums_of_32, 0);
  HWY_UNROLL(16)
  for (int run = 0; run < kSpan / 16; ++run) {
    const auto [first, second] = half_sums(span.codes + 16 * run);
    span.centring[run][0] = static_cast<int16_t>(-kCentre * first);
    span.centring[run][1] = static_cast<int16_t>(-kCentre * second);
    span.sums_of_16[place(run)] = static_cast<int16_t>(first + second);
    span.sums_of_32[place(run / 2)] += static_cast<int16_t>(first + second);
  }
}

HWY_INLINE void transpose(int8_t* codes, int count) {
  const auto order = hn::Dup128VecFromValues(kRun, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  for (int i = 0; i < count; i += 16)
    hn::Store(hn::TableLookupBytes(hn::Load(kRun, codes + i), order), kRun, codes + i);
}

void store_blocks(const float* values, int count, bool transposed, BlockSpan& span) {
  for (int block = 0; block < count / 32; ++block) {
    int8_t* codes = span.codes + 32 * block;
    span.scales[block] = quantize<32>(values + 32 * block, codes);
    span.sums[block] = span.scales[block] * static_cast<float>(sum_of_16(codes) + sum_of_16(codes + 16));
  }
  if (transposed) transpose(span.codes, count);
}

template <bool kTransposed>
void store_ternary(const float* values, int count, TernarySpan& span) {
  constexpr int kColumns = TernarySpan::kRun;
  constexpr float kLargestMultiplier = 1 << 14;
  const auto in_second_half = [](int column) HWY_ATTR {
    return hn::TestBit(hn::Iota(kI32, column), hn::Set(kI32, kTransposed ? 8 : 2));
  };
  int32_t peaks[kSpan / kColumns][2];
  int32_t largest = 0;
  for (int run = 0; run < count / kColumns; ++run) {
    VI32 first = hn::Zero(kI32), second = first;
    HWY_UNROLL(16)
    for (int i = 0; i < kColumns; i += kLanes) {
      first = hn::Max(first, hn::IfThenZeroElse(in_second_half(i), magnitudes(values + kColumns * run + i)));
      second = hn::Max(second, hn::IfThenElseZero(in_second_half(i), magnitudes(values + kColumns * run + i)));
    }
    peaks[run][0] = hn::ReduceMax(kI32, first);
    peaks[run][1] = hn::ReduceMax(kI32, second);
    largest = std::max({largest, peaks[run][0], peaks[run][1]});
  }
  const float peak = std::max(std::bit_cast<float>(largest), kLeastPeak);
  span.scale = peak * (1 / (127 * kLargestMultiplier));
  for (int run = 0; run < count / kColumns; ++run) {
    VF32 factors[2];
    for (int half = 0; half < 2; ++half) {
      // In this order, the comparison turns NaN into 1.
      const float multiplier =
          std::max(1.0F, std::ceil(std::bit_cast<float>(peaks[run][half]) / peak * kLargestMultiplier));
      span.multipliers[run][half] = static_cast<int16_t>(multiplier);
      factors[half] = hn::Set(kF32, 1 / (multiplier * span.scale));
    }
    int8_t* codes = span.codes + kColumns * run;
    HWY_UNROLL(16)
    for (int i = 0; i < kColumns; i += kLanes) {
      const VF32 factor = hn::IfThenElse(hn::RebindMask(kF32, in_second_half(i)), factors[1], factors[0]);
      store_codes(values + kColumns * run + i, factor, codes + i);
    }
  }
  if (kTransposed) transpose(span.codes, count);
  for (int run = 0; run < count / kColumns; ++run) {
    int sums[2] = {};
    for (int i = 0; i < kColumns; i += 16) {
      const auto [first, second] = half_sums(span.codes + kColumns * run + i);
      sums[0] += first;
      sums[1] += second;
    }
    for (int half = 0; half < 2; ++half) span.negated_sums[run][half] = static_cast<int16_t>(-sums[half]);
  }
}

}  // namespace

void store_activations(std::span<const float> values, const Activations& to, int row, int first_span) {
  for (size_t done = 0; done < values.size(); done += kSpan) {
    const int count = std::min<int>(kSpan, values.size() - done);
    std::byte* span = to.at(first_span++, row);
    if (to.format == ActivationFormat::kFloat) {
      std::memcpy(span, &values[done], count * sizeof(float));
    } else if (to.format == ActivationFormat::kSuperBlock) {
      store_super_block(&values[done], *reinterpret_cast<SuperBlockSpan*>(span));
    } else if (to.format == ActivationFormat::kTernary) {
      store_ternary<false>(&values[done], count, *reinterpret_cast<TernarySpan*>(span));
    } else if (to.format == ActivationFormat::kTransposedTernary) {
      store_ternary<true>(&values[done], count, *reinterpret_cast<TernarySpan*>(span));
    } else {
      store_blocks(&values[done], count, to.format == ActivationFormat::kTransposedBlock,
                   *reinterpret_cast<BlockSpan*>(span));
    }
  }
}

}  // namespace gallop::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gallop::kernels {

HWY_EXPORT(store_activations);

void store_activations(std::span<const float> values, const Activations& to, int row, int first_span) {
  HWY_DYNAMIC_DISPATCH(store_activations)(values, to, row, first_span);
}

}  // namespace gallop::kernels
#endif
