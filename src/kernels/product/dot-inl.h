// The integer heart of every quantised product: a group of weight codes against the same columns of several rows.
#if defined(GALLOP_KERNELS_PRODUCT_DOT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef GALLOP_KERNELS_PRODUCT_DOT_INL_H_
#undef GALLOP_KERNELS_PRODUCT_DOT_INL_H_
#else
#define GALLOP_KERNELS_PRODUCT_DOT_INL_H_
#endif

#include <algorithm>
#include <bit>
#include <cstring>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gallop::kernels::HWY_NAMESPACE {

// VNNI multiplies four unsigned bytes by four signed ones, and NEON signed by signed. Older x86 has only pairs.
inline constexpr bool kHasVnni = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL;
inline constexpr bool kHasQuadDot = kHasVnni || !HWY_ARCH_X86;

// As an unpacker's largest code: its weights use all of a signed byte. It must add kSignedBias to them.
inline constexpr int kSignedCodes = 255;
inline constexpr int kSignedBias = kHasVnni ? 128 : 0;

// As many as the registers hold, at two accumulators each.
inline constexpr int kRowsAtOnce = kHasQuadDot ? 8 : 4;

// Asks for memory a little at a time, in step with the arithmetic, so that neither waits for the other.
struct Prefetcher {
  const std::byte* next;
  int stride;

  // Call this for each `step` below `steps`, which together use `bytes` of weights.
  HWY_INLINE void advance(int bytes, int step, int steps) {
    const int lines = (bytes + kCacheLine - 1) / kCacheLine;
    HWY_UNROLL(16)
    for (int line = lines * step / steps; line < lines * (step + 1) / steps; ++line) {
      __builtin_prefetch(next, 0, 3);
      next += stride;
    }
  }

  // The stride for weights that are gone through `trips` times, in parts of `bytes`.
  static constexpr int stride_for(int bytes, int trips) {
    const int calls = (bytes + kCacheLine - 1) / kCacheLine * trips;
    return (bytes + calls - 1) / calls;
  }
};

HWY_INLINE hn::Vec<decltype(kI8)> broadcast_quad(const int8_t* codes) {
  int32_t quad;
  std::memcpy(&quad, codes, sizeof quad);
  return hn::BitCast(kI8, hn::Set(kI32, quad));
}

HWY_INLINE VI32 add_quads(VI32 sum, VU32 codes, hn::Vec<decltype(kI8)> x) {
  if constexpr (kHasVnni) {
    return hn::SumOfMulQuadAccumulate(kI32, hn::BitCast(kU8, codes), x, sum);
  } else {
    return hn::SumOfMulQuadAccumulate(kI32, hn::BitCast(kI8, codes), x, sum);
  }
}

template <int kMaxCode>
HWY_INLINE VI16 multiply_pairs(VU32 codes, hn::Vec<decltype(kI8)> x) {
  if constexpr (kMaxCode == kSignedCodes) {
    const auto weights = hn::BitCast(kI8, codes);
    return hn::SatWidenMulPairwiseAdd(kI16, hn::BitCast(kU8, hn::Abs(weights)),
                                      hn::IfNegativeThenNegOrUndefIfZero(weights, x));
  } else {
    return hn::SatWidenMulPairwiseAdd(kI16, hn::BitCast(kU8, codes), x);
  }
}

// Stops the compiler from regrouping a chain of additions, which would spill the sums.
template <class Vector>
HWY_INLINE void keep_in_register([[maybe_unused]] Vector& sum) {
#if HWY_ARCH_X86
  asm("" : "+v"(sum.raw));
#endif
}

// Stands for a factor of 1.
struct Unscaled {};

// totals[row][side] += scales[side] * (the group's codes on that side of the tile . the row's codes from `column` on).
// `codes(quad, side)` gives four columns of each of a side's rows. Scales fit 16 bits.
template <class Type, int kRows, class Span, class Codes, class Scales>
HWY_INLINE void add_group(const Codes& codes, const Scales& scales, const Span* x, int column, Prefetcher& prefetcher,
                          VI32 (&totals)[kRows][2]) {
  constexpr bool kScaled = !std::is_same_v<Scales, Unscaled>;
  constexpr int kQuads = Type::kGroup / 4;
  // How many results of multiply_pairs add up without leaving 16 bits.
  constexpr int kSafeRun = std::bit_floor(32767U / (2 * 127 * std::min(Type::kMaxCode, 128)));
  constexpr int kRun = kHasQuadDot ? kQuads : std::min(kQuads, kSafeRun);

  HWY_UNROLL(8)
  for (int first = 0; first < kQuads; first += kRun) {
    std::conditional_t<kHasQuadDot, VI32, VI16> sums[kRows][2];
    HWY_UNROLL(8)
    for (int quad = first; quad < first + kRun; ++quad) {
      prefetcher.advance(kTileRows * Type::kBlockBytes * Type::kGroup / Type::kBlockWeights, quad, kQuads);
      const VU32 weights[2] = {codes(quad, 0), codes(quad, 1)};
      HWY_UNROLL(16)
      for (int row = 0; row < kRows; ++row) {
        const auto inputs = broadcast_quad(x[row].codes + column + 4 * quad);
        HWY_UNROLL(2)
        for (int side = 0; side < 2; ++side) {
          auto& sum = sums[row][side];
          if constexpr (kHasQuadDot) {
            sum = add_quads(quad > 0 ? sum : kScaled ? hn::Zero(kI32) : totals[row][side], weights[side], inputs);
          } else {
            const VI16 pairs = multiply_pairs<Type::kMaxCode>(weights[side], inputs);
            sum = quad > first ? hn::Add(sum, pairs) : pairs;
          }
          keep_in_register(sum);
        }
      }
    }
    HWY_UNROLL(16)
    for (int row = 0; row < kRows; ++row) {
      HWY_UNROLL(2)
      for (int side = 0; side < 2; ++side) {
        VI32& total = totals[row][side];
        if constexpr (kHasQuadDot && kScaled) {
          total = hn::Add(total, hn::Mul(sums[row][side], scales[side]));
        } else if constexpr (kHasQuadDot) {
          total = sums[row][side];
        } else if constexpr (kScaled) {
          const VI16 twice = hn::DupEven(hn::BitCast(kI16, scales[side]));
          total = hn::Add(total, hn::WidenMulPairwiseAdd(kI32, sums[row][side], twice));
        } else {
          total = hn::Add(total, hn::WidenMulPairwiseAdd(kI32, sums[row][side], hn::Set(kI16, 1)));
        }
      }
    }
  }
}

}  // namespace gallop::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
