// The product of a tile, written once over an unpacker for each weight type.
//
// An unpacker derives from BlockType or SuperBlockType. A weight is its scale times (code - kOffset). It has:
// - `codes(block, strip, quad)`; or `two_quads`, which gives the next quad's too; or `unpack_span` if its unpacking is
//   costly. If it states kStripWords, `block` starts that many words later for each strip;
// - as a BlockType, `scale(block)`, and perhaps `minimum(block)`, which is added to the weight;
// - as a SuperBlockType, `scales(block)`, giving SuperScales.
#if defined(GALLOP_KERNELS_PRODUCT_PRODUCT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef GALLOP_KERNELS_PRODUCT_PRODUCT_INL_H_
#undef GALLOP_KERNELS_PRODUCT_PRODUCT_INL_H_
#else
#define GALLOP_KERNELS_PRODUCT_PRODUCT_INL_H_
#endif

#include "kernels/product/codes-inl.h"
#include "kernels/tile.h"

HWY_BEFORE_NAMESPACE();
namespace gallop::kernels::HWY_NAMESPACE {

// A weight is scale * scales[group] * code - minimum * minimums[group]. Both arrays hold signed bytes. A type with an
// offset leaves the minimums out.
struct SuperScales {
  VF32 scale;
  VU32 scales[4];
  VF32 minimum;
  VU32 minimums[4];
};

// One span of a tile whose groups have integer scales, so that a whole span adds up exactly.
template <class Type>
class SuperBlockProduct : public SpanCodes<Type> {
 public:
  using Span = SuperBlockSpan;

  HWY_INLINE SuperBlockProduct(const std::byte* weights, int /*columns*/) : SpanCodes<Type>(weights) {
    HWY_UNROLL(2)
    for (int side = 0; side < 2; ++side) {
      const SuperScales packed = Type::scales(Block{weights, side});
      scale_[side] = packed.scale;
      HWY_UNROLL(16)
      for (int group = 0; group < kGroups; ++group) {
        scales_[group][side] = group_scales(packed.scales[group / 4], group % 4);
      }
      if constexpr (kHasMinimums) {
        minimum_[side] = Type::kOffset == 0 ? packed.minimum : hn::Mul(packed.scale, hn::Set(kF32, Type::kOffset));
        HWY_UNROLL(4)
        for (int word = 0; word < kGroups / 4; ++word) {
          const VI16 minimums = hn::BitCast(kI16, Type::kOffset == 0 ? packed.minimums[word] : packed.scales[word]);
          minimum_pairs_[2 * word][side] = hn::ShiftRight<8>(hn::ShiftLeft<8>(minimums));
          minimum_pairs_[2 * word + 1][side] = hn::ShiftRight<8>(minimums);
        }
      }
    }
  }

  template <int kRows, Source kSource>
  HWY_NOINLINE void add_to(const Span* x, float* HWY_RESTRICT sums, Prefetcher& shared_prefetcher) {
    constexpr int kGroupsInStrip = kStrip / Type::kGroup;
    Prefetcher prefetcher = shared_prefetcher;
    VI32 totals[kRows][2];
    HWY_UNROLL(16)
    for (auto& row : totals) row[0] = row[1] = hn::Zero(kI32);
    HWY_UNROLL(1)
    for (ptrdiff_t strip = 0; strip < kSpanStrips; ++strip) {
      auto codes = this->template reader<kSource>(strip, prefetcher);
      HWY_UNROLL(2)
      for (int group = 0; group < kGroupsInStrip; ++group) {
        add_group<Type>(codes, scales_[kGroupsInStrip * strip + group], x, strip, group * Type::kGroup / 4, totals);
      }
    }
    HWY_UNROLL(16)
    for (int row = 0; row < kRows; ++row) {
      HWY_UNROLL(2)
      for (int side = 0; side < 2; ++side) {
        VF32 product = hn::Mul(scale_[side], hn::ConvertTo(kF32, totals[row][side]));
        if constexpr (kHasMinimums) {
          product = hn::NegMulAdd(minimum_[side], hn::ConvertTo(kF32, minimum_total(x[row], side)), product);
        }
        float* sum = sums + row * kTileRows + side * kLanes;
        hn::Store(hn::MulAdd(product, hn::Set(kF32, x[row].scale), hn::Load(kF32, sum)), kF32, sum);
      }
    }
    shared_prefetcher = prefetcher;
  }

 private:
  static constexpr int kGroups = kSpan / Type::kGroup;
  static constexpr bool kHasMinimums = !kCentred<Type> && (Type::kMaxCode != kSignedCodes || kSignedBias != 0);

  HWY_INLINE VI32 minimum_total(const Span& x, int side) const {
    const int16_t* sums = Type::kGroup == 16 ? +x.sums_of_16 : +x.sums_of_32;
    VI32 total = hn::Zero(kI32);
    VI32 spare = total;
    HWY_UNROLL(8)
    for (int pair = 0; pair < kGroups / 2; ++pair) {
      const VI16 two_sums = hn::BitCast(kI16, broadcast_word(sums + 2 * pair));
      total = hn::ReorderWidenMulAccumulate(kI32, minimum_pairs_[pair][side], two_sums, total, spare);
    }
    return hn::RearrangeToOddPlusEven(total, spare);
  }

  VF32 scale_[2], minimum_[2];
  std::array<VI32, 2> scales_[kGroups];
  VI16 minimum_pairs_[kGroups / 2][2];
};

// One span of a tile that has a float scale for each 32 columns or more.
template <class Type>
class BlockProduct : public SpanCodes<Type> {
 public:
  using Span = BlockSpan;

  HWY_INLINE BlockProduct(const std::byte* weights, int columns)
      : SpanCodes<Type>(weights), strips_(columns / kStrip) {}

  template <int kRows, Source kSource>
  HWY_NOINLINE void add_to(const Span* x, float* sums, Prefetcher& shared_prefetcher) {
    Prefetcher prefetcher = shared_prefetcher;
    const ptrdiff_t strips = strips_;
    HWY_UNROLL(1)
    for (ptrdiff_t strip = 0; strip < strips; ++strip) {
      VI32 totals[kRows][2];
      HWY_UNROLL(16)
      for (auto& row : totals) row[0] = row[1] = hn::Zero(kI32);
      auto codes = this->template reader<kSource>(strip, prefetcher);
      add_group<Type>(codes, Unscaled(), x, strip, 0, totals);
      if constexpr (kRows > 2) forget_target(sums);
      const Block blocks[2] = {this->block_of(strip, 0), this->block_of(strip, 1)};
      const VF32 scales[2] = {Type::scale(blocks[0]), Type::scale(blocks[1])};
      HWY_UNROLL(16)
      for (int row = 0; row < kRows; ++row) {
        const VF32 input_scale = hn::Set(kF32, x[row].scales[strip]);
        const VF32 input_sum = hn::BitCast(kF32, broadcast_word(&x[row].sums[strip]));
        HWY_UNROLL(2)
        for (int side = 0; side < 2; ++side) {
          float* to = sums + row * kTileRows + side * kLanes;
          const VF32 product = less_offset(hn::ConvertTo(kF32, totals[row][side]), input_scale, input_sum);
          VF32 sum = hn::MulAdd(product, scales[side], hn::Load(kF32, to));
          if constexpr (requires { Type::minimum(blocks[side]); }) {
            sum = hn::MulAdd(Type::minimum(blocks[side]), input_sum, sum);
          }
          hn::Store(sum, kF32, to);
        }
      }
    }
    shared_prefetcher = prefetcher;
  }

 private:
  static HWY_INLINE VF32 less_offset(VF32 total, VF32 input_scale, VF32 input_sum) {
    if constexpr (Type::kOffset == 0) return hn::Mul(total, input_scale);
    return hn::MulSub(total, input_scale, hn::Mul(input_sum, hn::Set(kF32, Type::kOffset)));
  }

  int strips_;
};

// A span of weights stays in the first-level cache while every row uses it.
template <class Type, class SpanProduct>
void multiply_tile(const std::byte* tile, const Activations& x, float* sums, const std::byte* ahead) {
  constexpr size_t kSpanBytes = kStripBytes<Type> * kSpanStrips;
  constexpr Unpacking kUnpacking = Type::kUnpacking;
  const int rows = x.rows;
  const int trips = kUnpacking == Unpacking::kCheap ? (rows + Type::kRows - 1) / Type::kRows : 1;
  const int stride = Prefetcher::stride_for(kStripBytes<Type>, trips);
  for (int i = 0; i < rows * kTileRows; i += kLanes) hn::Store(hn::Zero(kF32), kF32, sums + i);
  for (int span = 0; span < x.spans(); ++span) {
    const int columns = std::min(kSpan, x.columns - span * kSpan);
    const auto* inputs = reinterpret_cast<const SpanProduct::Span*>(x.data) + span * x.stored_rows;
    SpanProduct product(tile + span * kSpanBytes, columns);
    Prefetcher prefetcher{ahead + span * kSpanBytes, stride};
    const auto add_rows = [&]<Source kSource>(int done) HWY_ATTR {
      for_each_row_group<Type::kRows>(rows - done, [&]<int kRows>(int first) HWY_ATTR {
        product.template add_to<kRows, kSource>(inputs + done + first, sums + (done + first) * kTileRows, prefetcher);
      });
    };
    if constexpr (kUnpacking == Unpacking::kCostly) {
      product.keep_all(prefetcher.next);
      add_rows.template operator()<Source::kKept>(0);
    } else {
      if constexpr (Type::kFitsSpareRow) {
        if (rows == Type::kRows + 1) {
          product.template add_to<Type::kRows + 1, Source::kTile>(inputs, sums, prefetcher);
          continue;
        }
      }
      if constexpr (kUnpacking == Unpacking::kModest) {
        if (rows > Type::kRows) {
          product.template add_to<Type::kRows, Source::kTileAndKeep>(inputs, sums, prefetcher);
          add_rows.template operator()<Source::kKept>(Type::kRows);
          continue;
        }
      }
      add_rows.template operator()<Source::kTile>(0);
    }
  }
}

template <class Type, class SpanProduct = std::conditional_t<Type::kFormat == ActivationFormat::kSuperBlock,
                                                             SuperBlockProduct<Type>, BlockProduct<Type>>>
constexpr TileKernel kernel_of() {
  TileKernel kernel{multiply_tile<Type, SpanProduct>,
                    Type::kFormat,
                    kTileRows,
                    Type::kBlockWeights,
                    Type::kBlockBytes,
                    Type::kScaleFirst,
                    Type::kTailBytes};
  if constexpr (requires { typename Type::InFile; }) {
    static_assert(Type::kBlockBytes <= kMaxMovedBlockBytes);
    constexpr int kStrips = Type::kBlockWeights / kStrip;
    kernel.move_codes_in = move_codes<typename Type::InFile, typename Type::InTile, kStrips, Type::kTailBytes>;
    kernel.move_codes_out = move_codes<typename Type::InTile, typename Type::InFile, kStrips, Type::kTailBytes>;
  }
  return kernel;
}

// What all unpackers have in common. kGroup columns share a scale.
template <int kWeights, int kBytes, int kGroupWeights, int kLargestCode, float kCodeOffset>
struct QuantisedType {
  static constexpr int kBlockWeights = kWeights, kBlockBytes = kBytes, kGroup = kGroupWeights;
  static constexpr int kMaxCode = kLargestCode, kRows = kRowsAtOnce;
  // See TileKernel. `scales` gets a block that starts with the tail, and `codes` one that starts after it.
  static constexpr int kTailBytes = 0;
  static constexpr float kOffset = kCodeOffset;
  // Whether the compiler should hold on to what `codes` works out for one quad, for the strip's other quads.
  static constexpr bool kQuadsShareWork = false;
  // Whether one row more than kRows, which crowds the registers, is still quicker than a second trip for that row.
  static constexpr bool kFitsSpareRow = false;
  // Eight rows at once leave little unpacking to save.
  static constexpr Unpacking kUnpacking = kHas32Registers ? Unpacking::kCheap : Unpacking::kModest;
};

template <int kWeights, int kBytes, int kLargestCode, int kCodeOffset>
struct BlockType : QuantisedType<kWeights, kBytes, kStrip, kLargestCode, float{kCodeOffset}> {
  static constexpr ActivationFormat kFormat = ActivationFormat::kBlock;
  static constexpr bool kScaleFirst = true;

  static HWY_INLINE VF32 scale(Block block) { return block.scale_after(kBytes / 4); }
};

template <int kBytes, int kGroupWeights, int kLargestCode, float kCodeOffset = 0.0F>
struct SuperBlockType : QuantisedType<kSpan, kBytes, kGroupWeights, kLargestCode, kCodeOffset> {
  static constexpr ActivationFormat kFormat = ActivationFormat::kSuperBlock;
  static constexpr bool kScaleFirst = false;
};

// For a type whose codes of kBits bits begin at kFirstWord, and are moved from the file's layout to the quick one.
template <class FileLayout, int kBits, int kFirstWord>
struct MovedCodes {
  using InFile = FileLayout;
  using InTile = QuickLayout<kBits, kFirstWord>;

  static constexpr int kStripWords = kBits;

  static HWY_INLINE VU32 codes(Block block, int /*strip*/, int quad) { return InTile::read(block, 0, quad); }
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
