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

// Four consecutive columns share a byte, so one shift picks every fourth column.
template <int kWeights>
struct TwoBits : BlockType<kWeights, 2 + kWeights / 4, 3, 1> {
  static constexpr ActivationFormat kFormat = ActivationFormat::kTransposedBlock;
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
struct Tq20 : BlockType<256, 66, 3, 1>, MovedCodes<FieldLayout<Tq20>, 2, 0> {
  static constexpr bool kScaleFirst = false;

  static HWY_INLINE void for_each_field(int strip, int quad, const auto& visit) {
    visit(Field{strip / 4 * 8 + quad, strip % 4 * 2, 2});
  }
};

// Five base-3 digits to a byte: digit n of x is (x * 3^n mod 256) * 3 / 256. Two runs of words, the second half as
// long, each give all their first digits, then all their second, and so on. The last word has four digits to a byte.
template <int kWeights, int kBytes>
struct BaseThree : BlockType<kWeights, kBytes, 2, 1> {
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
  if (type == TensorType::kQ2_0) return kernel_of<TwoBits<64>>();
  if (type == TensorType::kPQ2_0) return kernel_of<TwoBits<128>>();
  if (type == TensorType::kPTQ1_0) return kernel_of<BaseThree<128, 28>>();
  if (type == TensorType::kTQ1_0) return kernel_of<BaseThree<256, 54>>();
  if (type == TensorType::kTQ2_0) return kernel_of<Tq20>();
  return std::nullopt;
}

}  // namespace gallop::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gallop::kernels {

HWY_EXPORT(find_ternary_kernel);

std::optional<TileKernel> find_ternary_kernel(TensorType type) {
  return HWY_DYNAMIC_DISPATCH(find_ternary_kernel)(type);
}

}  // namespace gallop::kernels
#endif
