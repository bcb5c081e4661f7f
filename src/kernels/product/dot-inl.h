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

#ifdef GALLOP_DOT_EXTENSION
inline constexpr bool kHasDotExtension = true;
#else
inline constexpr bool kHasDotExtension = false;
#endif
inline constexpr bool kHas32Registers = !HWY_ARCH_X86 || HWY_TARGET <= HWY_AVX3_DL;
// VNNI multiplies four unsigned bytes by four signed ones, and NEON signed by signed. Older x86 has only pairs.
inline constexpr bool kHasVnni = HWY_ARCH_X86 && (kHas32Registers || kHasDotExtension);
inline constexpr bool kHasQuadDot = kHasVnni || !HWY_ARCH_X86;

// As an unpacker's largest code: its weights use all of a signed byte. It must add kSignedBias to them.
inline constexpr int kSignedCodes = 255;
inline constexpr int kSignedBias = kHasVnni ? 128 : 0;

// As many as the registers hold, at two accumulators each. SSE2 is only a last resort, kept quick to build.
inline constexpr int kRowsAtOnce = kHas32Registers ? 8 : HWY_TARGET == HWY_SSE2 ? 2 : 4;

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

// Makes the compiler work a value out here and now. Left alone, it regroups chains of additions, and spills them.
template <class Vector>
HWY_INLINE void pin([[maybe_unused]] Vector value) {
#if HWY_ARCH_X86
  asm volatile("" : : "v"(value.raw));
#endif
}

template <class Vector>
HWY_INLINE void pin_both(const Vector (&sides)[2]) {
  pin(sides[0]);
  pin(sides[1]);
}

// Makes the compiler forget what a pointer points to. With 16 registers, a load is cheaper than what it would do to
// hold the value.
template <class T>
HWY_INLINE void forget_target(T*& pointer) {
  if constexpr (!kHas32Registers) asm volatile("" : "+r"(pointer));
}

// Each step is taken for both sides before the next, which is the order that fills a Zen's four pipes.
template <int kMaxCode>
HWY_INLINE std::array<VI16, 2> multiply_pairs(const QuadCodes& codes, VI32 x) {
  constexpr bool kSigned = kMaxCode == kSignedCodes;
  hn::Vec<decltype(kI8)> inputs[2];
  HWY_UNROLL(2)
  for (int side = 0; side < 2; ++side) {
    inputs[side] = hn::BitCast(kI8, x);
    if constexpr (kSigned) {
      inputs[side] = hn::IfNegativeThenNegOrUndefIfZero(hn::BitCast(kI8, codes[side]), inputs[side]);
      pin(inputs[side]);
    }
  }
  std::array<VI16, 2> pairs;
  HWY_UNROLL(2)
  for (int side = 0; side < 2; ++side) {
    const auto weights = hn::BitCast(kI8, codes[side]);
    const auto magnitudes = hn::BitCast(kU8, kSigned ? hn::Abs(weights) : weights);
    pairs[side] = hn::SatWidenMulPairwiseAdd(kI16, magnitudes, inputs[side]);
    pin(pairs[side]);
  }
  return pairs;
}

// The sum of a short run of quads.
using RunSum = std::conditional_t<kHasQuadDot, VI32, VI16>;

template <class Type, class Span>
HWY_INLINE RunSum initial_sum(const Span& x, ptrdiff_t strip, int quad) {
  const hn::DFromV<RunSum> lanes;
  if constexpr (kCentred<Type>) return hn::BitCast(lanes, broadcast_word(x.centring[2 * strip + quad / 4]));
  return hn::Zero(lanes);
}

HWY_INLINE VI32 add_quad_dot(VU32 codes, VI32 x, VI32 sum) {
#ifndef GALLOP_DOT_EXTENSION
  const hn::ScalableTag<std::conditional_t<kHasVnni, uint8_t, int8_t>> bytes;
  sum = hn::SumOfMulQuadAccumulate(kI32, hn::BitCast(bytes, codes), hn::BitCast(kI8, x), sum);
#elif HWY_ARCH_X86
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(codes.raw), "x"(x.raw));
#else
  asm(".arch_extension dotprod\nsdot %0.4s, %1.16b, %2.16b" : "+w"(sum.raw) : "w"(codes.raw), "w"(x.raw));
#endif
  return sum;
}

template <int kMaxCode, class Sum>
HWY_INLINE void add_products(const QuadCodes& codes, VI32 x, Sum (&sums)[2]) {
  if constexpr (kHasQuadDot) {
    sums[0] = add_quad_dot(codes[0], x, sums[0]);
    sums[1] = add_quad_dot(codes[1], x, sums[1]);
  } else {
    const auto pairs = multiply_pairs<kMaxCode>(codes, x);
    sums[0] = hn::Add(sums[0], pairs[0]);
    sums[1] = hn::Add(sums[1], pairs[1]);
  }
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
    if constexpr (kHasQuadDot) {
      terms[side] = sums[side];
      if constexpr (kScaled) terms[side] = hn::Mul(terms[side], scales[side]);
    } else if constexpr (kScaled) {
      terms[side] = hn::WidenMulPairwiseAdd(kI32, sums[side], hn::BitCast(kI16, scales[side]));
    } else {
      terms[side] = hn::WidenMulPairwiseAdd(kI32, sums[side], hn::Set(kI16, 1));
    }
    pin(terms[side]);
  }
  totals[0] = hn::Add(totals[0], terms[0]);
  totals[1] = hn::Add(totals[1], terms[1]);
}

// totals[row][side] += scales[side] * (a group's codes on that side of the tile . the same columns of x[row]).
// The group begins at `first_quad` of `strip`, and `codes.read(quad)` gives the strip's QuadCodes.
template <class Type, int kRows, class Span, class Codes, class Scales>
HWY_INLINE void add_group(Codes& codes, const Scales& scales, const Span* x, ptrdiff_t strip, int first_quad,
                          VI32 (&totals)[kRows][2]) {
  constexpr int kQuads = Type::kGroup / 4;
  // How many results of multiply_pairs add up without leaving 16 bits.
  constexpr int kSafeRun =
      std::bit_floor(32767U / (2 * 127 * std::min(Type::kMaxCode, kCentred<Type> ? kCentre : 128)));
  constexpr int kRun = kHasQuadDot ? kQuads : std::min(kQuads, kSafeRun);

  HWY_UNROLL(8)
  for (int first = first_quad; first < first_quad + kQuads; first += kRun) {
    RunSum sums[kRows][2];
    HWY_UNROLL(8)
    for (int quad = first; quad < first + kRun; ++quad) {
      const QuadCodes weights = codes.read(quad);
      HWY_UNROLL(16)
      for (int row = 0; row < kRows; ++row) {
        if (quad == first) sums[row][0] = sums[row][1] = initial_sum<Type>(x[row], strip, quad);
        add_products<Type::kMaxCode>(weights, broadcast_word(x[row].codes + kStrip * strip + 4 * quad), sums[row]);
        if constexpr (kRun == 1) {
          widen_and_add(sums[row], scales, totals[row]);
          pin_both(totals[row]);
        } else {
          pin_both(sums[row]);
        }
      }
    }
    if constexpr (kRun > 1) {
      auto* to = totals;
      if constexpr (!std::is_same_v<Scales, Unscaled> && kRows > 2 && kRun < kStripQuads) forget_target(to);
      const Scales factors = scales;  // A copy, which the stores below cannot change.
      HWY_UNROLL(16)
      for (int row = 0; row < kRows; ++row) widen_and_add(sums[row], factors, to[row]);
    }
  }
}

}  // namespace gallop::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
