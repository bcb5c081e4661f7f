// The integer heart of every quantised product: a group of weight codes against the same columns of several rows.
#if defined(GALLOP_KERNELS_PRODUCT_DOT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef GALLOP_KERNELS_PRODUCT_DOT_INL_H_
#undef GALLOP_KERNELS_PRODUCT_DOT_INL_H_
#else
#define GALLOP_KERNELS_PRODUCT_DOT_INL_H_
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "kernels/activations.h"
#include "kernels/product/block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gallop::kernels::HWY_NAMESPACE {

// VNNI multiplies four unsigned bytes by four signed ones, and NEON signed by signed. Older x86 has only pairs.
inline constexpr bool kHasVnni = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL;
inline constexpr bool kHasQuadDot = kHasVnni || !HWY_ARCH_X86;

// As an unpacker's largest code: its weights use all of a signed byte. It must add kSignedBias to them.
inline constexpr int kSignedCodes = 255;
inline constexpr int kSignedBias = kHasVnni ? 128 : 0;

// As many as the registers hold, at two accumulators each. SSE2 is only a last resort, kept quick to build.
inline constexpr int kRowsAtOnce = kHasQuadDot ? 8 : HWY_TARGET == HWY_SSE2 ? 2 : 4;

// Whether sums of pairs start from SuperBlockSpan::centring. They then end as if the codes were within ±32, whatever
// they wrap through on the way, so twice as many fit 16 bits, and the offset needs no other care.
template <class Type>
inline constexpr bool kCentred = !kHasQuadDot && Type::kFormat == ActivationFormat::kSuperBlock &&
                                 Type::kOffset == kCentre && Type::kMaxCode <= 2 * kCentre;

// One quad, on both sides of a tile.
using QuadCodes = std::array<VU32, 2>;

HWY_INLINE VI32 broadcast_word(const void* from) {
  int32_t word;
  std::memcpy(&word, from, sizeof word);
  return hn::Set(kI32, word);
}

HWY_INLINE VI32 add_quads(VI32 sum, VU32 codes, VI32 x) {
  if constexpr (kHasVnni) {
    return hn::SumOfMulQuadAccumulate(kI32, hn::BitCast(kU8, codes), hn::BitCast(kI8, x), sum);
  } else {
    return hn::SumOfMulQuadAccumulate(kI32, hn::BitCast(kI8, codes), hn::BitCast(kI8, x), sum);
  }
}

// Makes the compiler work a value out here and now. Left alone, it regroups chains of additions, and spills them.
template <class Vector>
HWY_INLINE void pin([[maybe_unused]] Vector value) {
#if HWY_ARCH_X86
  asm volatile("" : : "v"(value.raw));
#endif
}

// Makes the compiler forget what a pointer points to. With 16 registers, a load is cheaper than what it would do to
// hold the value.
template <class T>
HWY_INLINE void forget_target(T*& pointer) {
  if constexpr (!kHasQuadDot) asm volatile("" : "+r"(pointer));
}

// Each step is taken for both sides before the next, which is the order that fills a Zen's four pipes.
template <int kMaxCode>
HWY_INLINE std::array<VI16, 2> multiply_pairs(const QuadCodes& codes, VI32 x) {
  constexpr bool kSigned = kMaxCode == kSignedCodes;
  hn::Vec<decltype(kI8)> inputs[2];
  HWY_UNROLL(2)
  for (int side = 0; side < 2; ++side) {
    inputs[side] = hn::BitCast(kI8, x);
    if constexpr (kSigned)
      pin(inputs[side] = hn::IfNegativeThenNegOrUndefIfZero(hn::BitCast(kI8, codes[side]), inputs[side]));
  }
  std::array<VI16, 2> pairs;
  HWY_UNROLL(2)
  for (int side = 0; side < 2; ++side) {
    const auto weights = hn::BitCast(kI8, codes[side]);
    pin(pairs[side] =
            hn::SatWidenMulPairwiseAdd(kI16, hn::BitCast(kU8, kSigned ? hn::Abs(weights) : weights), inputs[side]));
  }
  return pairs;
}

// Stands for a factor of 1.
struct Unscaled {};

// A group's scales, from a signed byte of each word, in the form that add_group multiplies by.
HWY_INLINE VI32 group_scales(VU32 bytes, int byte) {
  if constexpr (kHasQuadDot) {
    return hn::ShiftRight<24>(hn::ShiftLeftSame(hn::BitCast(kI32, bytes), 24 - 8 * byte));
  } else {
    return hn::BitCast(kI32, hn::ShiftRight<8>(hn::BitCast(kI16, pick_bytes(bytes, byte, byte, byte, byte))));
  }
}

template <class Sum, class Scales>
HWY_INLINE void widen_and_add(const Sum (&sums)[2], const Scales& scales, VI32 (&totals)[2]) {
  constexpr bool kScaled = !std::is_same_v<Scales, Unscaled>;
  VI32 terms[2];
  HWY_UNROLL(2)
  for (int side = 0; side < 2; ++side) {
    if constexpr (kHasQuadDot && kScaled) {
      terms[side] = hn::Mul(sums[side], scales[side]);
    } else if constexpr (kHasQuadDot) {
      terms[side] = sums[side];
    } else if constexpr (kScaled) {
      terms[side] = hn::WidenMulPairwiseAdd(kI32, sums[side], hn::BitCast(kI16, scales[side]));
    } else {
      terms[side] = hn::WidenMulPairwiseAdd(kI32, sums[side], hn::Set(kI16, 1));
    }
    pin(terms[side]);
  }
  HWY_UNROLL(2)
  for (int side = 0; side < 2; ++side) {
    totals[side] = hn::Add(totals[side], terms[side]);
    if constexpr (!kScaled) pin(totals[side]);
  }
}

// totals[row][side] += scales[side] * (a group's codes on that side of the tile . the same columns of x[row]).
// The group begins at `first_quad` of `strip`, and `codes.read(quad)` gives the strip's QuadCodes.
template <class Type, int kRows, class Span, class Codes, class Scales>
HWY_INLINE void add_group(Codes& codes, const Scales& scales, const Span* x, ptrdiff_t strip, int first_quad,
                          VI32 (*totals)[2]) {
  constexpr int kQuads = Type::kGroup / 4;
  // How many results of multiply_pairs add up without leaving 16 bits.
  constexpr int kSafeRun =
      std::bit_floor(32767U / (2 * 127 * std::min(Type::kMaxCode, kCentred<Type> ? kCentre : 128)));
  constexpr int kRun = kHasQuadDot ? kQuads : std::min(kQuads, kSafeRun);

  HWY_UNROLL(8)
  for (int first = first_quad; first < first_quad + kQuads; first += kRun) {
    std::conditional_t<kHasQuadDot, VI32, VI16> sums[kRows][2];
    HWY_UNROLL(8)
    for (int quad = first; quad < first + kRun; ++quad) {
      const QuadCodes weights = codes.read(quad);
      HWY_UNROLL(16)
      for (int row = 0; row < kRows; ++row) {
        const VI32 inputs = broadcast_word(x[row].codes + kStrip * strip + 4 * quad);
        auto& sum = sums[row];
        if constexpr (kHasQuadDot) {
          if (quad == first) sum[0] = sum[1] = hn::Zero(kI32);
          sum[0] = add_quads(sum[0], weights[0], inputs);
          sum[1] = add_quads(sum[1], weights[1], inputs);
        } else {
          if (quad == first) {
            sum[0] = sum[1] = hn::Zero(kI16);
            if constexpr (kCentred<Type>) {
              sum[0] = sum[1] = hn::BitCast(kI16, broadcast_word(x[row].centring[2 * strip + quad / 4]));
            }
          }
          const std::array<VI16, 2> pairs = multiply_pairs<Type::kMaxCode>(weights, inputs);
          sum[0] = hn::Add(sum[0], pairs[0]);
          sum[1] = hn::Add(sum[1], pairs[1]);
          if constexpr (kRun == 1) widen_and_add(sum, scales, totals[row]);
        }
        if constexpr (kRun > 1) {
          pin(sum[0]);
          pin(sum[1]);
        }
      }
    }
    if constexpr (kRun > 1) {
      HWY_UNROLL(16)
      for (int row = 0; row < kRows; ++row) widen_and_add(sums[row], scales, totals[row]);
    }
  }
}

}  // namespace gallop::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
