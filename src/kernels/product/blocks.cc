// Weight types with blocks of 32.
#include "kernels/product/families.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product/blocks.cc"
#include <hwy/foreach_target.h>

#include "kernels/product/product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gallop::kernels::HWY_NAMESPACE {
namespace {

// Four words hold columns 0 to 15 in their low nibbles, and 16 to 31 in their high ones: the quick layout already.
template <int kFirstWord>
HWY_INLINE VU32 nibbles(Block block, int quad) {
  return QuickLayout<4, kFirstWord>::read(block, 0, quad);
}

// A word with the fifth bit of each column, then the nibbles. One multiplication spreads or gathers four bits.
template <int kFirstWord>
struct FiveBitLayout {
  static HWY_INLINE VU32 read(Block block, int /*strip*/, int quad) {
    const VU32 fifth_bits = hn::And(hn::ShiftRightSame(block.word(kFirstWord), 4 * quad), hn::Set(kU32, 0xF));
    const VU32 one_in_each_byte = hn::Mul(fifth_bits, hn::Set(kU32, 0x02040810));
    return hn::OrAnd(nibbles<kFirstWord + 1>(block, quad), one_in_each_byte, every_byte(0x10));
  }
  static HWY_INLINE void write(std::byte* block, int side, int strip, int quad, VU32 codes) {
    const VU32 in_top_nibble = hn::Mul(hn::And(codes, every_byte(0x10)), hn::Set(kU32, 0x01020408));
    write_bits(block, side, kFirstWord, hn::Set(kU32, 0xFU << 4 * quad), shift_down(in_top_nibble, 28 - 4 * quad));
    QuickLayout<4, kFirstWord + 1>::write(block, side, strip, quad, codes);
  }
};

// Types whose first word holds the scale and the minimum.
template <int kBytes, int kLargestCode>
struct WithMinimum : BlockType<32, kBytes, kLargestCode, 0> {
  static HWY_INLINE VF32 scale(Block block) { return block.low_f16(0); }
  static HWY_INLINE VF32 minimum(Block block) { return block.high_f16(0); }
};

struct Q40 : BlockType<32, 18, 15, 8> {
  static HWY_INLINE VU32 codes(Block block, int /*strip*/, int quad) { return nibbles<0>(block, quad); }
};

struct Q41 : WithMinimum<20, 15> {
  static HWY_INLINE VU32 codes(Block block, int /*strip*/, int quad) { return nibbles<1>(block, quad); }
};

struct Q50 : BlockType<32, 22, 31, 16>, MovedCodes<FiveBitLayout<0>, 5, 0> {};

struct Q51 : WithMinimum<24, 31>, MovedCodes<FiveBitLayout<1>, 5, 1> {};

struct Q80 : BlockType<32, 34, kSignedCodes, kSignedBias> {
  static constexpr Unpacking kUnpacking = Unpacking::kCheap;

  static HWY_INLINE VU32 codes(Block block, int /*strip*/, int quad) {
    return hn::Xor(block.word(quad), every_byte(kSignedBias));
  }
};

struct Iq4Nl : BlockType<32, 18, kSignedCodes, kSignedBias> {
  static HWY_INLINE VU32 codes(Block block, int /*strip*/, int quad) {
    return nonlinear_codes(nibbles<0>(block, quad));
  }
};

// Nibbles that stand for halves between -6 and 6, and one odd byte: the scale's exponent.
struct Mxfp4 : BlockType<32, 17, 24, 12> {
  static HWY_INLINE VU32 codes(Block block, int /*strip*/, int quad) {
    const auto halves = hn::Dup128VecFromValues(kI8, 0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12);
    return hn::TableLookupBytes(hn::Add(halves, hn::Set(kI8, 12)), nibbles<0>(block, quad));
  }
  // 2^(exponent - 128), which is subnormal for exponents 0 and 1.
  static HWY_INLINE VF32 scale(Block block) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(block.from_word(4).start) + block.side * kLanes;
    const VI32 exponent = hn::PromoteTo(kI32, hn::LoadU(hn::Rebind<uint8_t, decltype(kI32)>(), bytes));
    const VI32 one = hn::Set(kI32, 1);
    return hn::BitCast(kF32,
                       hn::Max(hn::ShiftLeft<23>(hn::Sub(exponent, one)), hn::ShiftLeft<21>(hn::Add(exponent, one))));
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
  if (type == TensorType::kMXFP4) return kernel_of<Mxfp4>();
  return std::nullopt;
}

}  // namespace gallop::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE && !defined(GALLOP_DOT_EXTENSION)
namespace gallop::kernels {

HWY_EXPORT(find_block_kernel);

std::optional<TileKernel> find_block_kernel(TensorType type) { return HWY_DYNAMIC_DISPATCH(find_block_kernel)(type); }

}  // namespace gallop::kernels
#endif
