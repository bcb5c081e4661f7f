// Binary and ternary weight types. A weight is scale * (code - 1).
#include <array>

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

  static HWY_INLINE VU32 codes(Block block, int group, int quad) {
    return block.field(2 * group + quad / 4, quad % 4 * 2, 2);
  }
};

struct Q10 : BlockType<128, 18, 2, 1> {
  static constexpr ActivationFormat kFormat = ActivationFormat::kTransposedBlock;

  // Each nibble gets a byte of its own, from which one shift again picks every fourth column.
  static HWY_INLINE VU32 codes(Block block, int group, int quad) {
    const auto low = hn::Dup128VecFromValues(kU8, 0, 0, 1, 1, 4, 4, 5, 5, 8, 8, 9, 9, 12, 12, 13, 13);
    const VU32 order = hn::BitCast(kU32, hn::Add(low, hn::Set(kU8, quad / 4 * 2)));
    const VU32 doubled = hn::TableLookupBytes(block.word(group), order);
    const VU32 nibbles =
        hn::BitwiseIfThenElse(hn::Set(kU32, 0x00FF00FF), hn::ShiftLeft<1>(doubled), hn::ShiftRight<3>(doubled));
    return hn::And(hn::ShiftRightSame(nibbles, quad % 4), Block::every_byte(2));
  }
};

// Eight words hold four groups, and the scale comes last.
struct Tq20 : BlockType<256, 66, 3, 1> {
  static constexpr bool kScaleFirst = false;

  static HWY_INLINE VU32 codes(Block block, unsigned group, int quad) {
    return block.field(group / 4 * 8 + quad, group % 4 * 2, 2);
  }
};

// Five base-3 digits to a byte: digit n of x is (x * 3^n mod 256) * 3 / 256. The last word has two bytes, then the
// scale.
struct Ptq10 : BlockType<128, 28, 2, 1> {
  struct Place {
    int word;
    uint32_t powers;  // 3^n for each pair of columns.
  };

  static constexpr std::array<Place, 32> kPlaces = [] {
    constexpr uint32_t kPowers[] = {1, 3, 9, 27, 81};
    std::array<Place, 32> places{};
    for (int i = 0; i < 20; ++i) places[i] = {i % 4, kPowers[i / 4] * 0x10001};
    for (int i = 0; i < 10; ++i) places[20 + i] = {4 + i % 2, kPowers[i / 2] * 0x10001};
    for (int i = 0; i < 2; ++i) places[30 + i] = {6, kPowers[2 * i] | kPowers[2 * i + 1] << 16};
    return places;
  }();

  static HWY_INLINE VU32 codes(Block block, int group, int quad) {
    const Place place = kPlaces[8 * group + quad];
    auto bytes = hn::BitCast(kU16, block.word(place.word));
    if (quad >= 6 && group == 3) bytes = hn::DupEven(bytes);
    const auto powers = hn::BitCast(kU16, hn::Set(kU32, place.powers));
    const auto digit = [&](auto high_bytes)
                           HWY_ATTR { return hn::MulHigh(hn::Mul(high_bytes, powers), hn::Set(kU16, 3)); };
    const auto odd = digit(hn::And(bytes, hn::Set(kU16, 0xFF00)));
    return hn::BitCast(kU32, hn::Or(digit(hn::ShiftLeft<8>(bytes)), hn::ShiftLeft<8>(odd)));
  }
  static HWY_INLINE VF32 scale(Block block) { return block.high_f16(6); }
};

}  // namespace

std::optional<TileKernel> find_ternary_kernel(TensorType type) {
  if (type == TensorType::kQ1_0) return kernel_of<Q10>();
  if (type == TensorType::kQ2_0) return kernel_of<TwoBits<64>>();
  if (type == TensorType::kPQ2_0) return kernel_of<TwoBits<128>>();
  if (type == TensorType::kPTQ1_0) return kernel_of<Ptq10>();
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
