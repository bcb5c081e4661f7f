// Binary and ternary weight types.
#include <array>
#include <utility>

#include "kernels/product/families.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product/ternary.cc"
#include <hwy/foreach_target.h>

#include "kernels/product/product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gallop::kernels::HWY_NAMESPACE {
namespace {

// One span of a tile with codes from 0 to 3 and an offset of 1, where bytes are multiplied in pairs.
template <class Type>
class TernaryProduct : public SpanCodes<Type> {
 public:
  using Span = TernarySpan;

  HWY_INLINE TernaryProduct(const std::byte* weights, int columns)
      : SpanCodes<Type>(weights), runs_(columns / Span::kRun) {}

  template <int kRows, Source kSource>
  HWY_NOINLINE void add_to(const Span* x, float* HWY_RESTRICT sums, Prefetcher& shared_prefetcher) {
    Prefetcher prefetcher = shared_prefetcher;
    const ptrdiff_t runs = runs_;
    // Widening each run at once would hold up the next run's multiplications.
    VI16 finished[kRuns][kRows][2];
    HWY_UNROLL(1)
    for (ptrdiff_t run = 0; run < runs; ++run) {
      VI16 pairs[kRows][2];
      HWY_UNROLL(16)
      for (int row = 0; row < kRows; ++row) {
        pairs[row][0] = pairs[row][1] = hn::BitCast(kI16, broadcast_word(x[row].negated_sums[run]));
      }
      add_strip<kRows, kSource>(x, 2 * run, pairs, prefetcher);
      add_strip<kRows, kSource>(x, 2 * run + 1, pairs, prefetcher);
      HWY_UNROLL(16)
      for (int i = 0; i < 2 * kRows; ++i) finished[run][i / 2][i % 2] = pairs[i / 2][i % 2];
    }
    VF32 totals[2 * kRows];
    HWY_UNROLL(16)
    for (VF32& total : totals) total = hn::Zero(kF32);
    HWY_UNROLL(1)
    for (ptrdiff_t run = 0; run < runs; ++run) {
      const VF32 scales[2] = {Type::scale(this->block_of(2 * run, 0)), Type::scale(this->block_of(2 * run, 1))};
      HWY_UNROLL(16)
      for (int i = 0; i < 2 * kRows; ++i) {
        const VI16 multipliers = hn::BitCast(kI16, broadcast_word(x[i / 2].multipliers[run]));
        const VI32 product = hn::WidenMulPairwiseAdd(kI32, finished[run][i / 2][i % 2], multipliers);
        totals[i] = hn::MulAdd(hn::ConvertTo(kF32, product), scales[i % 2], totals[i]);
      }
    }
    HWY_UNROLL(16)
    for (int i = 0; i < 2 * kRows; ++i) {
      float* sum = sums + i * kLanes;
      hn::Store(hn::MulAdd(totals[i], hn::Set(kF32, x[i / 2].scale), hn::Load(kF32, sum)), kF32, sum);
    }
    shared_prefetcher = prefetcher;
  }

 private:
  static constexpr int kRuns = kSpan / Span::kRun;

  template <int kRows, Source kSource>
  HWY_INLINE void add_strip(const Span* x, ptrdiff_t strip, VI16 (&pairs)[kRows][2], Prefetcher& prefetcher) {
    auto codes = this->template reader<kSource>(strip, prefetcher);
    HWY_UNROLL(8)
    for (int quad = 0; quad < kStripQuads; ++quad) {
      const QuadCodes weights = codes.read(quad);
      HWY_UNROLL(16)
      for (int row = 0; row < kRows; ++row) {
        add_products<Type::kMaxCode>(weights, broadcast_word(x[row].codes + kStrip * strip + 4 * quad), pairs[row]);
        pin_both(pairs[row]);
      }
    }
  }

  int runs_;
};

template <int kWeights, int kBytes, int kLargestCode, bool kTransposed = false>
struct TernaryType : BlockType<kWeights, kBytes, kLargestCode, 1> {
  using enum ActivationFormat;
  static constexpr ActivationFormat kFormat =
      kHasQuadDot ? (kTransposed ? kTransposedBlock : kBlock) : (kTransposed ? kTransposedTernary : kTernary);
};

template <class Type>
constexpr TileKernel ternary_kernel_of() {
  return kernel_of<Type, std::conditional_t<kHasQuadDot, BlockProduct<Type>, TernaryProduct<Type>>>();
}

// Four consecutive columns share a byte, so one shift picks every fourth column.
template <int kWeights>
struct TwoBits : TernaryType<kWeights, 2 + kWeights / 4, 3, /*kTransposed=*/true> {
  static constexpr int kStripWords = 2;

  static HWY_INLINE VU32 codes(Block block, int /*strip*/, int quad) { return block.read({quad / 4, quad % 4 * 2, 2}); }
};

// A word has a bit for each column of a strip. Multiplying moves four bits to a byte each, and back.
struct BitLayout {
  static HWY_INLINE VU32 read(Block block, int strip, int quad) {
    const VU32 bits = hn::And(shift_down(block.word(strip), 4 * quad), hn::Set(kU32, 15));
    return hn::And(hn::Mul(bits, hn::Set(kU32, 0x00204081)), every_byte(1));
  }
  static HWY_INLINE void write(std::byte* block, int side, int strip, int quad, VU32 codes) {
    const VU32 bits = hn::ShiftRight<24>(hn::Mul(codes, hn::Set(kU32, 0x01020408)));
    write_bits(block, side, strip, hn::Set(kU32, 15U << 4 * quad), shift_down(bits, -4 * quad));
  }
};

struct Q10 : BlockType<128, 18, 1, 0>, MovedCodes<BitLayout, 1, 0> {
  static constexpr float kOffset = 0.5F;

  static HWY_INLINE VF32 scale(Block block) { return hn::Mul(BlockType::scale(block), hn::Set(kF32, 2)); }
};

// Eight words hold four strips, and the scale comes last.
struct Tq20 : TernaryType<256, 66, 3>, MovedCodes<FieldLayout<Tq20>, 2, 0> {
  static constexpr bool kScaleFirst = false;

  static HWY_INLINE void for_each_field(int strip, int quad, const auto& visit) {
    visit(Field{strip / 4 * 8 + quad, strip % 4 * 2, 2});
  }
};

// Five base-3 digits to a byte: digit n of x is (x * 3^n mod 256) * 3 / 256. Two runs of words, the second half as
// long, each give all their first digits, then all their second, and so on. The last word has four digits to a byte.
template <int kWeights, int kBytes>
struct BaseThree : TernaryType<kWeights, kBytes, 2> {
  static constexpr bool kScaleFirst = false;
  static constexpr int kLongRun = kWeights / 32, kLastWord = kLongRun * 3 / 2;
  // Whether the scale takes half of the last word.
  static constexpr bool kSharesLastWord = kBytes % 4 == 0;

  struct Place {
    int word;
    uint32_t powers;  // 3^n for each pair of columns.
  };

  static constexpr auto kPlaces = [] {
    constexpr uint32_t kPowers[] = {1, 3, 9, 27, 81};
    std::array<Place, kWeights / 4> places{};
    auto place = places.begin();
    for (const auto& [first, end] : {std::pair(0, kLongRun), std::pair(kLongRun, kLastWord)}) {
      for (const uint32_t power : kPowers) {
        for (int word = first; word < end; ++word) *place++ = {word, power * 0x10001};
      }
    }
    for (int n = 0; n < 4; n += 1 + kSharesLastWord)
      *place++ = {kLastWord, kPowers[n] | kPowers[n + kSharesLastWord] << 16};
    return places;
  }();

  static HWY_INLINE VU32 codes(Block block, int strip, int quad) {
    const Place place = kPlaces[kStripQuads * strip + quad];
    auto bytes = hn::BitCast(kU16, block.word(place.word));
    if (kSharesLastWord && quad >= 6 && place.word == kLastWord) bytes = hn::DupEven(bytes);
    const auto powers = hn::BitCast(kU16, hn::Set(kU32, place.powers));
    const auto digit = [&](auto high_bytes)
                           HWY_ATTR { return hn::MulHigh(hn::Mul(high_bytes, powers), hn::Set(kU16, 3)); };
    const auto odd = digit(hn::And(bytes, hn::Set(kU16, 0xFF00)));
    return hn::BitCast(kU32, hn::Or(digit(hn::ShiftLeft<8>(bytes)), hn::ShiftLeft<8>(odd)));
  }
  static HWY_INLINE VF32 scale(Block block) {
    return kSharesLastWord ? block.high_f16(kLastWord) : block.scale_after(kLastWord + 1);
  }
};

}  // namespace

std::optional<TileKernel> find_ternary_kernel(TensorType type) {
  if (type == TensorType::kQ1_0) return kernel_of<Q10>();
  if (type == TensorType::kQ2_0) return ternary_kernel_of<TwoBits<64>>();
  if (type == TensorType::kPQ2_0) return ternary_kernel_of<TwoBits<128>>();
  if (type == TensorType::kPTQ1_0) return ternary_kernel_of<BaseThree<128, 28>>();
  if (type == TensorType::kTQ1_0) return ternary_kernel_of<BaseThree<256, 54>>();
  if (type == TensorType::kTQ2_0) return ternary_kernel_of<Tq20>();
  return std::nullopt;
}

}  // namespace gallop::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE && !defined(GALLOP_DOT_EXTENSION)
namespace gallop::kernels {

HWY_EXPORT(find_ternary_kernel);

std::optional<TileKernel> find_ternary_kernel(TensorType type) {
  return HWY_DYNAMIC_DISPATCH(find_ternary_kernel)(type);
}

}  // namespace gallop::kernels
#endif
