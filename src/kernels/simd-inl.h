// Names that all the vector code shares. Like every -inl.h file, it is compiled once for each instruction set.
#if defined(GALLOP_KERNELS_SIMD_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef GALLOP_KERNELS_SIMD_INL_H_
#undef GALLOP_KERNELS_SIMD_INL_H_
#else
#define GALLOP_KERNELS_SIMD_INL_H_
#endif

#include <hwy/highway.h>

#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace gallop::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kF32;
inline constexpr hn::ScalableTag<int32_t> kI32;
inline constexpr hn::ScalableTag<uint32_t> kU32;
inline constexpr hn::ScalableTag<int16_t> kI16;
inline constexpr hn::ScalableTag<uint16_t> kU16;
inline constexpr hn::ScalableTag<int8_t> kI8;
inline constexpr hn::ScalableTag<uint8_t> kU8;
inline constexpr hn::Rebind<hwy::float16_t, decltype(kF32)> kF16;

using VF32 = hn::Vec<decltype(kF32)>;
using VI32 = hn::Vec<decltype(kI32)>;
using VU32 = hn::Vec<decltype(kU32)>;
using VI16 = hn::Vec<decltype(kI16)>;

inline constexpr int kLanes = hn::MaxLanes(kF32);
inline constexpr int kTileRows = 2 * kLanes;
inline constexpr int kCacheLine = 64;

HWY_INLINE VF32 load_f16(const void* from) {
  return hn::PromoteTo(kF32, hn::LoadU(kF16, static_cast<const hwy::float16_t*>(from)));
}

// e^x for x <= 88, within 3 ulp. It is exactly 0 for very negative x, minus infinity included.
HWY_INLINE VF32 exponential(VF32 x) {
  const VF32 clamped = hn::Clamp(x, hn::Set(kF32, -87.0F), hn::Set(kF32, 88.0F));
  const VI32 power = hn::NearestInt(hn::Mul(clamped, hn::Set(kF32, 1.44269504F)));
  const VF32 whole = hn::ConvertTo(kF32, power);
  // ln 2 in two parts, the first of which multiplies exactly.
  const VF32 rest =
      hn::MulAdd(whole, hn::Set(kF32, 2.12194440e-4F), hn::MulAdd(whole, hn::Set(kF32, -0.693359375F), clamped));
  VF32 series = hn::Set(kF32, 1.0F / 720);
  for (const float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) {
    series = hn::MulAdd(series, rest, hn::Set(kF32, term));
  }
  const VF32 scale = hn::BitCast(kF32, hn::ShiftLeft<23>(hn::Add(power, hn::Set(kI32, 127))));
  return hn::IfThenZeroElse(hn::Lt(x, hn::Set(kF32, -80.0F)), hn::Mul(series, scale));
}

HWY_INLINE VF32 over_one_plus_exp_minus(VF32 numerator, VF32 x) {
  return hn::Div(numerator, hn::Add(hn::Set(kF32, 1), exponential(hn::Neg(x))));
}

HWY_INLINE VF32 silu(VF32 x) { return over_one_plus_exp_minus(x, x); }

// Calls `body.operator()<count>()`, for code whose number of rows must be a constant. 1 <= count <= kMost.
template <int kMost, class Body>
HWY_INLINE void with_constant(int count, const Body& body) {
  if constexpr (kMost > 1) {
    if (count < kMost) return with_constant<kMost - 1>(count, body);
  }
  body.template operator()<kMost>();
}

// Cuts `rows` into the fewest, and most even, groups of at most kMost, and calls `body.operator()<size>(first)`.
template <int kMost, class Body>
HWY_INLINE void for_each_row_group(int rows, const Body& body) {
  int groups = (rows + kMost - 1) / kMost;
  for (int first = 0; first < rows; --groups) {
    const int size = rows - first > (kMost - 1) * groups ? kMost : (rows - first + groups - 1) / groups;
    with_constant<kMost>(size, [&]<int kSize> HWY_ATTR { body.template operator()<kSize>(first); });
    first += size;
  }
}

}  // namespace gallop::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
