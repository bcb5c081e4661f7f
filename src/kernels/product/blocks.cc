// Weight types with blocks of 32.
#include "kernels/product/families.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product/blocks.cc"
#include <hwy/foreach_target.h>

#include "kernels/product/product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gallop::kernels::HWY_NAMESPACE {
namespace {

// Four words hold columns 0 to 15 in their low nibbles, and 16 to 31 in their high ones.
HWY_INLINE VU32 nibbles(Block block, int first_word, int quad) {
  return block.field(first_word + quad % 4, quad / 4 * 4, 4);
}

// A word with the fifth bit of each column, then the nibbles.
HWY_INLINE VU32 five_bits(Block block, int first_word, int quad) {
  const VU32 fifth_bits = hn::And(hn::ShiftRightSame(block.word(first_word), 4 * quad), hn::Set(kU32, 0xF));
  const VU32 one_in_each_byte = hn::Mul(fifth_bits, hn::Set(kU32, 0x02040810));
  return hn::OrAnd(nibbles(block, first_word + 1, quad), one_in_each_byte, Block::every_byte(0x10));
}

// Types whose first word holds the scale and the minimum.
template <int kBytes, int kLargestCode>
struct WithMinimum : BlockType<32, kBytes, kLargestCode, 0> {
  static HWY_INLINE VF32 scale(Block block) { return block.low_f16(0); }
  static HWY_INLINE VF32 minimum(Block block) { return block.high_f16(0); }
};

struct Q40 : BlockType<32, 18, 15, 8> {
  static HWY_INLINE VU32 codes(Block block, int /*group*/, int quad) { return nibbles(block, 0, quad); }
};

struct Q41 : WithMinimum<20, 15> {
  static HWY_INLINE VU32 codes(Block block, int /*group*/, int quad) { return nibbles(block, 1, quad); }
};

struct Q50 : BlockType<32, 22, 31, 16> {
  static HWY_INLINE VU32 codes(Block block, int /*group*/, int quad) { return five_bits(block, 0, quad); }
};

struct Q51 : WithMinimum<24, 31> {
  static HWY_INLINE VU32 codes(Block block, int /*group*/, int quad) { return five_bits(block, 1, quad); }
};

struct Q80 : BlockType<32, 34, kSignedCodes, kSignedBias> {
  static HWY_INLINE VU32 codes(Block block, int /*group*/, int quad) {
    return hn::Xor(block.word(quad), Block::every_byte(kSignedBias));
  }
};

struct Iq4Nl : BlockType<32, 18, kSignedCodes, kSignedBias> {
  static HWY_INLINE VU32 codes(Block block, int /*group*/, int quad) {
    return nonlinear_codes(nibbles(block, 0, quad));
  }
};

}  // namespace

std::optional<TileKernel> find_block_kernel(TensorType type) {
  if (type == TensorType::kQ4_0) return kernel_of<Q40>();
  if (type == TensorType::kQ4_1) return kernel_of<Q41>();
  if (type == TensorType::kQ5_0) return kernel_of<Q50>();
  if (type == TensorType::kQ5_1) return kernel_of<Q51>();
  if (type == TensorType::kQ8_0) return kernel_of<Q80>();
  if (type == TensorType::kIQ4_NL) return kernel_of<Iq4Nl>();
  return std::nullopt;
}

}  // namespace gallop::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gallop::kernels {

HWY_EXPORT(find_block_kernel);

std::optional<TileKernel> find_block_kernel(TensorType type) { return HWY_DYNAMIC_DISPATCH(find_block_kernel)(type); }

}  // namespace gallop::kernels
#endif
