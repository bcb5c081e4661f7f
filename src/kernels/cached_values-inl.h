// Reads the values of the attention cache as floats.
#if defined(GALLOP_KERNELS_CACHED_VALUES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef GALLOP_KERNELS_CACHED_VALUES_INL_H_
#undef GALLOP_KERNELS_CACHED_VALUES_INL_H_
#else
#define GALLOP_KERNELS_CACHED_VALUES_INL_H_
#endif

#include <cstring>
#include <span>

#include "kernels/simd-inl.h"
#include "weights/tensor_type.h"

HWY_BEFORE_NAMESPACE();
namespace gallop::kernels::HWY_NAMESPACE {

HWY_INLINE VF32 load_floats(const float* from) { return hn::LoadU(kF32, from); }
HWY_INLINE VF32 load_floats(const hwy::float16_t* from) { return load_f16(from); }

HWY_INLINE VF32 broadcast_f16(const std::byte* from) {
  uint16_t bits;
  std::memcpy(&bits, from, sizeof bits);
  return hn::PromoteTo(kF32, hn::BitCast(kF16, hn::Set(hn::RebindToUnsigned<decltype(kF16)>(), bits)));
}

// A block of 32 values has a scale, perhaps a minimum, the fifth bits if any, and the other bits.
template <int kBits, bool kHasMinimum>
struct ValueBlock {
  static constexpr int kFifthBitsAt = kHasMinimum ? 4 : 2;
  static constexpr int kCodesAt = kFifthBitsAt + (kBits == 5 ? 4 : 0);
  static constexpr int kBytes = kFifthBitsAt + 4 * kBits;

  static HWY_INLINE VI32 codes(const std::byte* block, int first) {
    const hn::Rebind<int8_t, decltype(kI32)> narrow;
    const auto* bytes = reinterpret_cast<const int8_t*>(block + kCodesAt);
    if (kBits == 8) return hn::PromoteTo(kI32, hn::LoadU(narrow, bytes + first));
    const VI32 pairs = hn::PromoteTo(kI32, hn::LoadU(narrow, bytes + first % 16));
    const VI32 nibbles = hn::And(hn::ShiftRightSame(pairs, first / 16 * 4), hn::Set(kI32, 15));
    if (kBits == 4) return nibbles;
    int32_t fifth_bits;
    std::memcpy(&fifth_bits, block + kFifthBitsAt, sizeof fifth_bits);
    return hn::OrAnd(nibbles, hn::Ror(hn::Set(kI32, fifth_bits), hn::Iota(kI32, first + 28)), hn::Set(kI32, 16));
  }

  static void decode(const std::byte* block, std::span<float> out) {
    constexpr float kOffset = kBits == 8 ? 0 : 1 << (kBits - 1);
    for (float* to = out.data(); to != out.data() + out.size(); to += 32, block += kBytes) {
      const VF32 scale = broadcast_f16(block);
      const VF32 minimum = kHasMinimum ? broadcast_f16(block + 2) : hn::Mul(scale, hn::Set(kF32, -kOffset));
      HWY_UNROLL(8)
      for (int first = 0; first < 32; first += kLanes) {
        hn::StoreU(hn::MulAdd(hn::ConvertTo(kF32, codes(block, first)), scale, minimum), kF32, to + first);
      }
    }
  }
};

inline void decode_values(TensorType type, const std::byte* blocks, std::span<float> out) {
  if (type == TensorType::kQ8_0) return ValueBlock<8, false>::decode(blocks, out);
  if (type == TensorType::kQ5_0) return ValueBlock<5, false>::decode(blocks, out);
  if (type == TensorType::kQ5_1) return ValueBlock<5, true>::decode(blocks, out);
  if (type == TensorType::kQ4_0) return ValueBlock<4, false>::decode(blocks, out);
  if (type == TensorType::kQ4_1) return ValueBlock<4, true>::decode(blocks, out);
  dequantize(type, {blocks, byte_size(type, std::ssize(out))}, out);
}

}  // namespace gallop::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
