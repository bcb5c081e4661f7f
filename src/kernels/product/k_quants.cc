// Weight types with blocks of 256, whose groups have small integer scales. Comments list the words of a block in
// the file.
#include "kernels/product/families.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product/k_quants.cc"
#include <hwy/foreach_target.h>

#include "kernels/product/product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gallop::kernels::HWY_NAMESPACE {
namespace {

// The 2-bit fields of Q2_K, Q3_K and Q6_K: eight words hold four strips.
constexpr Field two_bits(int first_word, int strip, int quad, int to) {
  return {first_word + strip / 4 * 8 + quad, strip % 4 * 2, 2, to};
}

HWY_INLINE VU32 minus_32(VU32 bytes) { return hn::BitCast(kU32, hn::Sub(hn::BitCast(kU8, bytes), hn::Set(kU8, 32))); }

// 4 words of scales and minimums, a nibble each; 16 of codes; the two f16.
struct Q2K : SuperBlockType<84, 16, 3>, MovedCodes<FieldLayout<Q2K>, 2, 4> {
  static constexpr int kTailBytes = 4;

  static HWY_INLINE void for_each_field(int strip, int quad, const auto& visit) { visit(two_bits(4, strip, quad, 0)); }
  static HWY_INLINE SuperScales scales(Block block) {
    SuperScales result{.scale = block.low_f16(0), .minimum = block.high_f16(0)};
    for (int word = 0; word < 4; ++word) {
      result.scales[word] = block.read({1 + word, 0, 4});
      result.minimums[word] = block.read({1 + word, 4, 4});
    }
    return result;
  }
};

// 8 words of third bits; 16 of low bits; 3 of 6-bit scales.
struct Q3K : SuperBlockType<110, 16, 7, 4.0F>, MovedCodes<FieldLayout<Q3K>, 3, 0> {
  static constexpr int kTailBytes = 14;

  static HWY_INLINE void for_each_field(int strip, int quad, const auto& visit) {
    visit(two_bits(8, strip, quad, 0));
    visit(Field{quad, strip, 1, 2});
  }
  static HWY_INLINE SuperScales scales(Block block) {
    const auto word = [&](int i) HWY_ATTR { return minus_32(block.read({i % 2, i / 2 * 4, 4}, {2, 2 * i, 2, 4})); };
    return SuperScales{block.scale_after(3), {word(0), word(1), word(2), word(3)}};
  }
};

// The two f16; 3 words of 6-bit scales and minimums; 8 of fifth bits, if any; 32 of nibbles.
template <int kBits>
struct Q4KFamily : SuperBlockType<16 + 32 * kBits, 32, (1 << kBits) - 1>,
                   MovedCodes<FieldLayout<Q4KFamily<kBits>>, kBits, 4> {
  static constexpr bool kFitsSpareRow = HWY_TARGET == HWY_AVX2;

  static HWY_INLINE void for_each_field(int strip, int quad, const auto& visit) {
    visit(Field{(kBits == 5 ? 12 : 4) + strip / 2 * 8 + quad, strip % 2 * 4, 4});
    if (kBits == 5) visit(Field{4 + quad, strip, 1, 4});
  }
  static HWY_INLINE SuperScales scales(Block block) {
    return SuperScales{block.low_f16(0),
                       {block.read({1, 0, 6}), block.read({3, 0, 4}, {1, 6, 2, 4})},
                       block.high_f16(0),
                       {block.read({2, 0, 6}), block.read({3, 4, 4}, {2, 6, 2, 4})}};
  }
};

// 32 words of nibbles; 16 of high bits; 4 of 8-bit scales.
struct Q6K : SuperBlockType<210, 16, 63, 32.0F>, MovedCodes<FieldLayout<Q6K>, 6, 0> {
  static constexpr int kTailBytes = 18;
  static constexpr bool kFitsSpareRow = HWY_TARGET == HWY_AVX2;

  static HWY_INLINE void for_each_field(int strip, int quad, const auto& visit) {
    visit(Field{strip / 4 * 16 + strip % 2 * 8 + quad, strip % 4 / 2 * 4, 4});
    visit(two_bits(32, strip, quad, 4));
  }
  static HWY_INLINE SuperScales scales(Block block) {
    return SuperScales{block.scale_after(4), {block.word(0), block.word(1), block.word(2), block.word(3)}};
  }
};

// The f16 and the scales' high bits; their low nibbles; 4 words of nibbles for each strip.
struct Iq4Xs : SuperBlockType<136, 32, kSignedCodes, float{kSignedBias}> {
  static constexpr int kStripWords = 4;

  static HWY_INLINE VU32 codes(Block block, int /*strip*/, int quad) {
    return nonlinear_codes(QuickLayout<4, 2>::read(block, 0, quad));
  }
  static HWY_INLINE SuperScales scales(Block block) {
    const VU32 first = minus_32(four_scales(block.word(1), hn::ShiftRight<16>(block.word(0))));
    const VU32 second = minus_32(four_scales(hn::ShiftRight<16>(block.word(1)), hn::ShiftRight<24>(block.word(0))));
    return SuperScales{block.low_f16(0), {first, second}};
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
  if (type == TensorType::kQ4_K) return kernel_of<Q4KFamily<4>>();
  if (type == TensorType::kQ5_K) return kernel_of<Q4KFamily<5>>();
  if (type == TensorType::kQ6_K) return kernel_of<Q6K>();
  if (type == TensorType::kIQ4_XS) return kernel_of<Iq4Xs>();
  return std::nullopt;
}

}  // namespace gallop::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE && !defined(GALLOP_DOT_EXTENSION)
namespace gallop::kernels {

HWY_EXPORT(find_k_kernel);

std::optional<TileKernel> find_k_kernel(TensorType type) { return HWY_DYNAMIC_DISPATCH(find_k_kernel)(type); }

}  // namespace gallop::kernels
#endif
