// Weight types with blocks of 256, whose groups have small integer scales. Comments list the words of a block.
#include "kernels/product/families.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product/k_quants.cc"
#include <hwy/foreach_target.h>

#include "kernels/product/product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gallop::kernels::HWY_NAMESPACE {
namespace {

// The 2-bit fields of Q2_K, Q3_K and Q6_K: eight words hold four runs of 32 columns, that is, eight groups.
constexpr int two_bit_word(unsigned group, int quad) { return group / 8 * 8 + group % 2 * 4 + quad; }
constexpr int two_bit_shift(unsigned group) { return group & 6; }

HWY_INLINE VU32 minus_32(VU32 bytes) { return hn::BitCast(kU32, hn::Sub(hn::BitCast(kU8, bytes), hn::Set(kU8, 32))); }

// 4 words of scales and minimums, a nibble each; 16 of codes; the two f16.
struct Q2K : SuperBlockType<84, 16, 3> {
  static HWY_INLINE VU32 codes(Block block, unsigned group, int quad) {
    return block.field(4 + two_bit_word(group, quad), two_bit_shift(group), 2);
  }
  static HWY_INLINE SuperScales scales(Block block) {
    SuperScales result{block.low_f16(20), block.high_f16(20)};
    for (int word = 0; word < 4; ++word) {
      result.scales[word] = block.field(word, 0, 4);
      result.minimums[word] = block.field(word, 4, 4);
    }
    return result;
  }
};

// 8 words of third bits; 16 of low bits; 3 of 6-bit scales.
struct Q3K : SuperBlockType<110, 16, 7> {
  static HWY_INLINE VU32 codes(Block block, unsigned group, int quad) {
    const VU32 low = block.field(8 + two_bit_word(group, quad), two_bit_shift(group), 2);
    return block.field_above(low, group % 2 * 4 + quad, group / 2, 1, 2);
  }
  static HWY_INLINE SuperScales scales(Block block) {
    const auto word = [&](int i) HWY_ATTR {
      return minus_32(block.field_above(block.field(24 + i % 2, i / 2 * 4, 4), 26, 2 * i, 2, 4));
    };
    return with_offset(4, block.scale_after(27), word(0), word(1), word(2), word(3));
  }
};

// The two f16; 3 words of 6-bit scales and minimums; any fifth bits; 32 words of nibbles.
template <int kBytes, int kLargestCode>
struct Q4KFamily : SuperBlockType<kBytes, 32, kLargestCode> {
  static HWY_INLINE VU32 codes(Block block, unsigned group, int quad) {
    const VU32 low = block.field(kBytes / 4 - 32 + group / 2 * 8 + quad, group % 2 * 4, 4);
    return kLargestCode == 15 ? low : block.field_above(low, 4 + quad, group, 1, 4);
  }
  static HWY_INLINE SuperScales scales(Block block) {
    return {block.low_f16(0),
            block.high_f16(0),
            {block.field(1, 0, 6), block.field_above(block.field(3, 0, 4), 1, 6, 2, 4)},
            {block.field(2, 0, 6), block.field_above(block.field(3, 4, 4), 2, 6, 2, 4)}};
  }
};

// 32 words of nibbles; 16 of high bits; 4 of 8-bit scales.
struct Q6K : SuperBlockType<210, 16, 63> {
  static HWY_INLINE VU32 codes(Block block, unsigned group, int quad) {
    const VU32 low = block.field(group / 8 * 16 + group % 4 * 4 + quad, group & 4, 4);
    return block.field_above(low, 32 + two_bit_word(group, quad), two_bit_shift(group), 2, 4);
  }
  static HWY_INLINE SuperScales scales(Block block) {
    return with_offset(32, block.scale_after(52), block.word(48), block.word(49), block.word(50), block.word(51));
  }
};

// The f16 and the scales' high bits; their low nibbles; 4 words of nibbles for each group.
struct Iq4Xs : SuperBlockType<136, 32, kSignedCodes> {
  static HWY_INLINE VU32 codes(Block block, unsigned group, int quad) {
    return nonlinear_codes(block.field(2 + 4 * group + quad % 4, quad / 4 * 4, 4));
  }
  static HWY_INLINE SuperScales scales(Block block) {
    const VU32 first = minus_32(four_scales(block.word(1), hn::ShiftRight<16>(block.word(0))));
    const VU32 second = minus_32(four_scales(hn::ShiftRight<16>(block.word(1)), hn::ShiftRight<24>(block.word(0))));
    return with_offset(kSignedBias, block.low_f16(0), first, second, first, second);
  }
  static HWY_INLINE VU32 four_scales(VU32 nibbles, VU32 high_bits) {
    VU32 bytes = hn::Zero(kU32);
    HWY_UNROLL(4)
    for (int i = 0; i < 4; ++i) {
      bytes = hn::OrAnd(bytes, hn::ShiftLeftSame(nibbles, 4 * i), hn::Set(kU32, 0x0FU << 8 * i));
      bytes = hn::OrAnd(bytes, hn::ShiftLeftSame(high_bits, 6 * i + 4), hn::Set(kU32, 0x30U << 8 * i));
    }
    return bytes;
  }
};

}  // namespace

std::optional<TileKernel> find_k_kernel(TensorType type) {
  if (type == TensorType::kQ2_K) return kernel_of<Q2K>();
  if (type == TensorType::kQ3_K) return kernel_of<Q3K>();
  if (type == TensorType::kQ4_K) return kernel_of<Q4KFamily<144, 15>>();
  if (type == TensorType::kQ5_K) return kernel_of<Q4KFamily<176, 31>>();
  if (type == TensorType::kQ6_K) return kernel_of<Q6K>();
  if (type == TensorType::kIQ4_XS) return kernel_of<Iq4Xs>();
  return std::nullopt;
}

}  // namespace gallop::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gallop::kernels {

HWY_EXPORT(find_k_kernel);

std::optional<TileKernel> find_k_kernel(TensorType type) { return HWY_DYNAMIC_DISPATCH(find_k_kernel)(type); }

}  // namespace gallop::kernels
#endif
