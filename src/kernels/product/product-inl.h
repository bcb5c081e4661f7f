// The product of a tile, written once over an unpacker for each weight type.
//
// An unpacker states kBlockWeights, kBlockBytes, kScaleFirst, kFormat, kGroup (the columns that share a scale) and
// kMaxCode, and has `codes(block, group, quad)`: columns 4 * quad to 4 * quad + 3 of a group, a byte each. Besides:
// - with ActivationFormat::kSuperBlock, `scales(block)`, giving SuperScales;
// - otherwise `scale(block)` and kOffset, 0 or a power of two: a weight is scale * (code - kOffset), plus
//   `minimum(block)` if there is one.
#if defined(GALLOP_KERNELS_PRODUCT_PRODUCT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef GALLOP_KERNELS_PRODUCT_PRODUCT_INL_H_
#undef GALLOP_KERNELS_PRODUCT_PRODUCT_INL_H_
#else
#define GALLOP_KERNELS_PRODUCT_PRODUCT_INL_H_
#endif

#include "kernels/product/dot-inl.h"
#include "kernels/tile.h"

HWY_BEFORE_NAMESPACE();
namespace gallop::kernels::HWY_NAMESPACE {

// One block of columns, on one side of a tile: a row in each lane.
struct Block {
  const std::byte* start;
  int side;

  HWY_INLINE VU32 word(int index) const {
    return hn::Load(kU32, reinterpret_cast<const uint32_t*>(start) + index * kTileRows + side * kLanes);
  }
  // The two odd bytes that follow `words` words.
  HWY_INLINE VF32 scale_after(int words) const { return load_f16(start + 4 * words * kTileRows + 2 * side * kLanes); }
  // `bits` bits from each byte of a word, starting at bit `shift`.
  HWY_INLINE VU32 field(int index, int shift, int bits) const {
    return hn::And(hn::ShiftRightSame(word(index), shift), every_byte((1U << bits) - 1));
  }
  // The same bits, moved to start at bit `to`, and joined to `low`.
  HWY_INLINE VU32 field_above(VU32 low, int index, int shift, int bits, int to) const {
    return hn::OrAnd(low, hn::RotateRightSame(word(index), shift - to), every_byte(((1U << bits) - 1) << to));
  }
  HWY_INLINE VF32 low_f16(int index) const { return to_float(word(index)); }
  HWY_INLINE VF32 high_f16(int index) const { return to_float(hn::ShiftRight<16>(word(index))); }

  static HWY_INLINE VU32 every_byte(uint32_t value) { return hn::Set(kU32, value * 0x01010101); }
  static HWY_INLINE VF32 to_float(VU32 bits) {
    return hn::PromoteTo(kF32, hn::BitCast(kF16, hn::TruncateTo(hn::RebindToUnsigned<decltype(kF16)>(), bits)));
  }
};

// A weight is scale * scales[group] * code - minimum * minimums[group]. Both arrays hold signed bytes.
struct SuperScales {
  VF32 scale, minimum;
  VU32 scales[4], minimums[4];
};

template <class Type>
inline constexpr int kGroupBytes = kTileRows * Type::kBlockBytes * Type::kGroup / Type::kBlockWeights;

// One span of a tile whose groups have integer scales, so that a whole span adds up exactly.
template <class Type>
class SuperBlockProduct {
 public:
  using Span = SuperBlockSpan;

  HWY_INLINE SuperBlockProduct(const std::byte* weights, int /*columns*/) : weights_(weights) {
    for (int side = 0; side < 2; ++side) {
      const SuperScales packed = Type::scales(Block{weights, side});
      scale_[side] = packed.scale;
      minimum_[side] = packed.minimum;
      HWY_UNROLL(4)
      for (int word = 0; word < kGroups / 4; ++word) {
        const VI32 scales = hn::BitCast(kI32, packed.scales[word]);
        HWY_UNROLL(4)
        for (int byte = 0; byte < 4; ++byte) {
          scales_[4 * word + byte][side] = hn::ShiftRight<24>(hn::ShiftLeftSame(scales, 24 - 8 * byte));
        }
        const VI16 minimums = hn::BitCast(kI16, packed.minimums[word]);
        minimum_pairs_[2 * word][side] = hn::ShiftRight<8>(hn::ShiftLeft<8>(minimums));
        minimum_pairs_[2 * word + 1][side] = hn::ShiftRight<8>(minimums);
      }
    }
  }

  template <int kRows>
  HWY_NOINLINE void add_to(const Span* x, float* sums, Prefetcher& shared_prefetcher) const {
    Prefetcher prefetcher = shared_prefetcher;
    VI32 totals[kRows][2];
    for (auto& row : totals) row[0] = row[1] = hn::Zero(kI32);
    HWY_UNROLL(1)
    for (int group = 0; group < kGroups; ++group) {
      const auto codes = [&](int quad, int side) HWY_ATTR { return Type::codes(Block{weights_, side}, group, quad); };
      add_group<Type>(codes, scales_[group], x, group * Type::kGroup, prefetcher, totals);
    }
    HWY_UNROLL(16)
    for (int row = 0; row < kRows; ++row) {
      HWY_UNROLL(2)
      for (int side = 0; side < 2; ++side) {
        const VF32 product = hn::NegMulAdd(minimum_[side], hn::ConvertTo(kF32, minimum_total(x[row], side)),
                                           hn::Mul(scale_[side], hn::ConvertTo(kF32, totals[row][side])));
        float* sum = sums + row * kTileRows + side * kLanes;
        hn::Store(hn::MulAdd(product, hn::Set(kF32, x[row].scale), hn::Load(kF32, sum)), kF32, sum);
      }
    }
    shared_prefetcher = prefetcher;
  }

 private:
  static constexpr int kGroups = kSpan / Type::kGroup;

  HWY_INLINE VI32 minimum_total(const Span& x, int side) const {
    const auto* sums = reinterpret_cast<const int8_t*>(Type::kGroup == 16 ? +x.sums_of_16 : +x.sums_of_32);
    VI32 total = hn::Zero(kI32);
    HWY_UNROLL(8)
    for (int pair = 0; pair < kGroups / 2; ++pair) {
      const VI16 two_sums = hn::BitCast(kI16, broadcast_quad(sums + 4 * pair));
      total = hn::Add(total, hn::WidenMulPairwiseAdd(kI32, minimum_pairs_[pair][side], two_sums));
    }
    return total;
  }

  const std::byte* weights_;
  VF32 scale_[2], minimum_[2];
  VI32 scales_[kGroups][2];
  VI16 minimum_pairs_[kGroups / 2][2];
};

// One span of a tile that has a float scale for each 32 columns or more.
template <class Type>
class BlockProduct {
 public:
  using Span = BlockSpan;

  HWY_INLINE BlockProduct(const std::byte* weights, int columns) : weights_(weights), groups_(columns / 32) {}

  template <int kRows>
  HWY_NOINLINE void add_to(const Span* x, float* sums, Prefetcher& shared_prefetcher) const {
    constexpr unsigned kGroupsInBlock = Type::kBlockWeights / 32;
    Prefetcher prefetcher = shared_prefetcher;
    HWY_UNROLL(1)
    for (unsigned group = 0; group < groups_; ++group) {
      const std::byte* block = weights_ + group / kGroupsInBlock * kTileRows * Type::kBlockBytes;
      const auto codes = [&](int quad, int side)
                             HWY_ATTR { return Type::codes(Block{block, side}, group % kGroupsInBlock, quad); };
      VI32 totals[kRows][2];
      HWY_UNROLL(16)
      for (int row = 0; row < kRows; ++row) totals[row][0] = totals[row][1] = offset_total(x[row], group);
      add_group<Type>(codes, Unscaled(), x, 32 * group, prefetcher, totals);
      HWY_UNROLL(2)
      for (int side = 0; side < 2; ++side) scale_and_add(Block{block, side}, totals, x, group, sums);
    }
    shared_prefetcher = prefetcher;
  }

 private:
  static HWY_INLINE VI32 offset_total(const Span& x, int group) {
    if constexpr (Type::kOffset == 0) {
      return hn::Zero(kI32);
    } else {
      return hn::ShiftLeft<std::countr_zero(unsigned{Type::kOffset})>(hn::Set(kI32, x.negated_sums[group]));
    }
  }

  template <int kRows>
  static HWY_INLINE void scale_and_add(Block block, const VI32 (&totals)[kRows][2], const Span* x, int group,
                                       float* HWY_RESTRICT sums) {
    const VF32 scale = Type::scale(block);
    HWY_UNROLL(16)
    for (int row = 0; row < kRows; ++row) {
      VF32 product = hn::Mul(scale, hn::ConvertTo(kF32, totals[row][block.side]));
      if constexpr (requires { Type::minimum(block); }) {
        product = hn::NegMulAdd(Type::minimum(block), hn::ConvertTo(kF32, hn::Set(kI32, x[row].negated_sums[group])),
                                product);
      }
      float* sum = sums + row * kTileRows + block.side * kLanes;
      hn::Store(hn::MulAdd(product, hn::Set(kF32, x[row].scales[group]), hn::Load(kF32, sum)), kF32, sum);
    }
  }

  const std::byte* weights_;
  unsigned groups_;
};

// A span of weights stays in the first-level cache while every row uses it.
template <class Type, class SpanProduct>
void multiply_tile(const std::byte* tile, const Activations& x, float* sums, const std::byte* ahead) {
  constexpr size_t kSpanBytes = kGroupBytes<Type> * (kSpan / Type::kGroup);
  const int stride = Prefetcher::stride_for(kGroupBytes<Type>, (x.rows + kRowsAtOnce - 1) / kRowsAtOnce);
  for (int i = 0; i < x.rows * kTileRows; i += kLanes) hn::Store(hn::Zero(kF32), kF32, sums + i);
  for (int span = 0; span < x.spans(); ++span) {
    const SpanProduct product(tile + span * kSpanBytes, std::min(kSpan, x.columns - span * kSpan));
    const auto* rows = reinterpret_cast<const SpanProduct::Span*>(x.data) + span * x.stored_rows;
    Prefetcher prefetcher{ahead + span * kSpanBytes, stride};
    for_each_row_group<kRowsAtOnce>(x.rows, [&]<int kRows>(int first) HWY_ATTR {
      product.template add_to<kRows>(rows + first, sums + first * kTileRows, prefetcher);
    });
  }
}

template <class Type, class SpanProduct = std::conditional_t<Type::kFormat == ActivationFormat::kSuperBlock,
                                                             SuperBlockProduct<Type>, BlockProduct<Type>>>
constexpr TileKernel kernel_of() {
  return {multiply_tile<Type, SpanProduct>,
          Type::kFormat,
          kTileRows,
          Type::kBlockWeights,
          Type::kBlockBytes,
          Type::kScaleFirst};
}

// What the unpackers of a family have in common.
template <int kWeights, int kBytes, int kLargestCode, int kCodeOffset>
struct BlockType {
  static constexpr ActivationFormat kFormat = ActivationFormat::kBlock;
  static constexpr int kBlockWeights = kWeights, kBlockBytes = kBytes, kGroup = 32;
  static constexpr int kMaxCode = kLargestCode, kOffset = kCodeOffset;
  static constexpr bool kScaleFirst = true;

  static HWY_INLINE VF32 scale(Block block) { return block.scale_after(kBytes / 4); }
};

template <int kBytes, int kGroupWeights, int kLargestCode>
struct SuperBlockType {
  static constexpr ActivationFormat kFormat = ActivationFormat::kSuperBlock;
  static constexpr int kBlockWeights = kSpan, kBlockBytes = kBytes, kGroup = kGroupWeights, kMaxCode = kLargestCode;
  static constexpr bool kScaleFirst = false;

  // For weights of the form scale * scales[group] * (code - offset).
  static HWY_INLINE SuperScales with_offset(int offset, VF32 scale, VU32 a, VU32 b, VU32 c, VU32 d) {
    return {scale, hn::Mul(scale, hn::Set(kF32, offset)), {a, b, c, d}, {a, b, c, d}};
  }
};

// The sixteen values of IQ4_NL and IQ4_XS, as kSignedCodes.
HWY_INLINE VU32 nonlinear_codes(VU32 nibbles) {
  const auto values =
      hn::Dup128VecFromValues(kI8, -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113);
  return hn::TableLookupBytes(hn::Xor(hn::BitCast(kU8, values), hn::Set(kU8, kSignedBias)), nibbles);
}

}  // namespace gallop::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
