// Weight types whose blocks of 256 hold indices into a grid, each entry of which is four or eight weights. Comments
// list the words of a block.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "kernels/product/families.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product/i_quants.cc"
#include <hwy/foreach_target.h>

#include "kernels/product/product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gallop::kernels::HWY_NAMESPACE {
namespace {

// `count` bits of each word, from bit `shift` on, moved to start at bit `to`.
HWY_INLINE VU32 bits_of(VU32 words, int shift, int count, int to = 0) {
  return hn::And(shift_down(words, shift - to), hn::Set(kU32, ((1U << count) - 1) << to));
}

// Two indices, one in each half of a word. Their low bits are bytes 0 and 1, or 2 and 3, of `low`. Each has `count`
// more in `high`: the first from bit `shift` on, and the second `step` later.
HWY_INLINE VU32 join_indices(VU32 low, int pair, VU32 high, int shift, int step, int count) {
  const VU32 bytes = pick_bytes(low, 2 * pair, 0, 2 * pair + 1, 0);
  return hn::OrAnd(hn::Or(bits_of(high, shift, count, 8), bits_of(high, shift + step, count, 24)), bytes,
                   hn::Set(kU32, 0x00FF00FF));
}

// Four fields of `count` bits, `step` apart, each moved to a byte of its own.
HWY_INLINE VU32 spread(VU32 words, int step, int count) {
  return hn::Or(hn::Or3(bits_of(words, 0, count), bits_of(words, step, count, 8), bits_of(words, 2 * step, count, 16)),
                bits_of(words, 3 * step, count, 24));
}

// Fills in the eighth sign of each byte, which makes the number of negative weights even.
HWY_INLINE VU32 with_parity(VU32 signs) {
  VU32 parity = hn::Xor(signs, hn::ShiftLeft<4>(signs));
  parity = hn::Xor(parity, hn::ShiftLeft<2>(parity));
  return hn::OrAnd(signs, hn::Xor(parity, hn::Add(parity, parity)), every_byte(0x80));
}

// 0xFF for each byte that has the bit of `bits` set.
HWY_INLINE VU32 test_bytes(VU32 bytes, VU32 bits) {
  return hn::BitCast(kU32, hn::VecFromMask(kU8, hn::TestBit(hn::BitCast(kU8, bytes), hn::BitCast(kU8, bits))));
}

// The entries for two neighbouring indices, of kBits bits each, that begin at `byte` of a block's first word.
template <int kBits>
HWY_INLINE std::array<VU32, 2> look_up_two(const uint32_t* grid, Block block, int byte = 0) {
#if HWY_TARGET == HWY_AVX2
  // Loads set the pace, so one fetches both indices. A Zen 3's gather is slower.
  const hn::Full128<uint32_t> half;
  hn::Vec<decltype(half)> halves[2][2];
  HWY_UNROLL(8)
  for (int lane = 0; lane < kLanes; ++lane) {
    hwy::UnsignedFromSize<kBits / 4> both;
    std::memcpy(&both, block.start + 4 * (kLanes * block.side + lane) + byte, sizeof both);
    uint64_t indices[2] = {both & ((1U << kBits) - 1), both};
    asm("" : "+r"(indices[1]) : "r"(indices[0]));  // In this order, the shift needs no copy.
    indices[1] >>= kBits;
    HWY_UNROLL(2)
    for (int i = 0; i < 2; ++i) {
      auto& to = halves[i][lane / 4];
      to = lane % 4 == 0 ? hn::ResizeBitCast(half, hn::Load(hn::Full32<uint32_t>(), grid + indices[i]))
                         : hn::InsertLane(to, lane % 4, grid[indices[i]]);
    }
  }
  const auto join = [&](int i) HWY_ATTR { return VU32{_mm256_set_m128i(halves[i][1].raw, halves[i][0].raw)}; };
  return {join(0), join(1)};
#else
  const auto entries = [&](int shift) HWY_ATTR {
    return hn::GatherIndex(kU32, grid, hn::BitCast(kI32, bits_of(block.word(0), shift, kBits)));
  };
  return {entries(8 * byte), entries(8 * byte + kBits)};
#endif
}

// A weight is kUnit * the block's f16 * (2 * its group's scale + 1) * (code - kOffset). A grid gives each weight one of
// a few levels, whose codes are kLevels, and a sign bit flips it. `Type` states those, and:
// - kEntries and kEntryWeights, the size of the grid;
// - `two_indices(block, strip, pair)`, one in each half of a word;
// - kIndexBytes, the bytes of a file's block that hold the first index;
// - `signs(block, strip)`, with a bit for each column;
// - `four_scales(block, word)`, a byte for each group.
// A type that unpacks in its own way needs no `two_indices` or `signs`.
template <class Type, int kBytes, int kGroupWeights, int kLargestCode, float kCodeOffset>
struct GridType : SuperBlockType<kBytes, kGroupWeights, kLargestCode, kCodeOffset> {
  GridType() = delete;

  static constexpr bool kScaleFirst = true;
  static constexpr Unpacking kUnpacking = Unpacking::kCostly;

  static constexpr int flipped(int code) { return static_cast<int>(2 * kCodeOffset) - code; }
  static HWY_INLINE VF32 scale(Block block) { return block.scale_after(kBytes / 4); }
  static void set_scale_to_one(std::span<uint8_t> block) { block[1] = 0x3C; }

  static HWY_INLINE SuperScales scales(Block block) {
    SuperScales result{hn::Mul(Type::scale(block), hn::Set(kF32, Type::kUnit))};
    HWY_UNROLL(4)
    for (int word = 0; word < kSpan / kGroupWeights / 4; ++word) {
      result.scales[word] = hn::Or(hn::ShiftLeft<1>(Type::four_scales(block, word)), every_byte(1));
    }
    return result;
  }

  // The indices go through memory, all at once, since a word read back from a vector just stored arrives late.
  static HWY_NOINLINE void unpack_span(const std::byte* weights, KeptStrip* HWY_RESTRICT kept, const std::byte* ahead) {
    Prefetcher prefetcher{ahead, Prefetcher::stride_for(kStripBytes<Type> / 2, 1)};
    constexpr int kStripPairs = kStrip / Type::kEntryWeights / 2;
    HWY_ALIGN uint32_t indices[2 * kSpanStrips][kStripPairs * kLanes];
    HWY_UNROLL(1)
    for (unsigned i = 0; i < 2 * kSpanStrips; ++i) {
      HWY_UNROLL(4)
      for (int pair = 0; pair < kStripPairs; ++pair) {
        hn::Store(Type::two_indices(Block(weights, i % 2), i / 2, pair), kU32, indices[i] + pair * kLanes);
      }
    }
    HWY_UNROLL(1)
    for (unsigned i = 0; i < 2 * kSpanStrips; ++i) {
      prefetcher.advance(kStripBytes<Type> / 2, 0, 1);
      unpack_strip(indices[i], Type::signs(Block(weights, i % 2), i / 2), kept[i / 2], i % 2);
    }
  }

  static HWY_INLINE void unpack_strip(const uint32_t* indices, VU32 signs, KeptStrip& kept, size_t side) {
    constexpr int kEntryQuads = Type::kEntryWeights / 4;
    std::array<VU32, 2> entries;
    HWY_UNROLL(8)
    for (int quad = 0; quad < kStripQuads; ++quad) {
      if (quad % (2 * kEntryQuads) == 0) {
        entries = look_up_two<16>(grid.data(), {reinterpret_cast<const std::byte*>(indices), 0});
        indices += kLanes;
      }
      const VU32 levels = hn::ShiftRightSame(entries[quad / kEntryQuads % 2], quad % kEntryQuads * 4);
      const int byte = quad / 2;
      const VU32 flips =
          test_bytes(pick_bytes(signs, byte, byte, byte, byte), hn::Set(kU32, 0x08040201U << quad % 2 * 4));
      kept[quad][side] = codes_of</*kFlip=*/15>(hn::And(hn::Xor(levels, flips), every_byte(15)));
    }
  }

  // Each byte is a level, with the bits of kFlip inverted if its sign flips it.
  template <int kFlip>
  static HWY_INLINE VU32 codes_of(VU32 levels) {
    alignas(16) static constexpr auto kCodes = [] {
      std::array<uint8_t, 16> codes{};
      for (size_t i = 0; i < Type::kLevels.size(); ++i) {
        codes[i] = Type::kLevels[i];
        codes[i ^ kFlip] = Type::flipped(Type::kLevels[i]);
      }
      return codes;
    }();
    return hn::TableLookupBytes(hn::LoadDup128(kU8, kCodes.data()), levels);
  }

  // Learns the grid from the reference decoder.
  static TileKernel kernel(TensorType type) {
    [[maybe_unused]] static const bool learnt = [type] {
      std::array<uint8_t, kBytes> block{};
      std::array<float, kSpan> weights;
      Type::set_scale_to_one(block);
      for (int index = 0; index < Type::kEntries; ++index) {
        for (size_t i = 0; i < Type::kIndexBytes.size(); ++i) block[Type::kIndexBytes[i]] = index >> 8 * i;
        dequantize(type, std::as_bytes(std::span(block)), weights);
        for (int i = 0; i < Type::kEntryWeights; ++i) {
          const auto level = std::ranges::find(Type::kLevels, std::lround(weights[i] / Type::kUnit + kCodeOffset));
          grid[index] |= (level - Type::kLevels.begin()) << (i % 4 * 8 + i / 4 * 4);
        }
      }
      return true;
    }();
    return kernel_of<Type>();
  }

  // An entry's levels: the first four in the low nibbles of its bytes, and any others in the high ones.
  static inline std::array<uint32_t, 2048> grid;
};

// The top nibbles of four words, `step` apart.
HWY_INLINE VU32 top_nibbles(Block block, int first_word, int step) {
  const auto nibble = [&](int i) HWY_ATTR { return bits_of(block.word(first_word + i * step), 28, 4, 8 * i); };
  return hn::Or(hn::Or3(nibble(0), nibble(1), nibble(2)), nibble(3));
}

// Four of the nibbles that begin at `first_word`.
HWY_INLINE VU32 four_nibbles(Block block, int first_word, int word) {
  return spread(hn::ShiftRightSame(block.word(first_word + word / 2), word % 2 * 16), 4, 4);
}

// Words in which each strip has `bits` bits, shifted so that this strip's are the lowest.
HWY_INLINE VU32 strip_bits(Block block, int first_word, unsigned strip, unsigned bits) {
  return hn::ShiftRightSame(block.word(first_word + strip * bits / 32), strip * bits % 32);
}

// For the XXS types, in which a strip has a word of seven signs for every eight columns, below a nibble of scale. The
// signs are moved: bit i of a nibble belongs to the ith eight columns, and to the one whose level is in that nibble.
template <int kFirstWord, int kStep>
struct SevenSigns {
  template <bool kIn>
  static void move(const std::byte* HWY_RESTRICT from, std::byte* HWY_RESTRICT to) {
    for (int i = 0; i < 2 * kSpanStrips; ++i) {
      const int word = kFirstWord + i / 2 * kStep;
      const VU32 signs = Block(from, i % 2).word(word);
      VU32 moved = hn::Zero(kU32);
      HWY_UNROLL(28)
      for (int in_file = 0; in_file < 28; ++in_file) {
        const int column = in_file % 7;
        const int in_tile = column % 4 * 8 + column / 4 * 4 + in_file / 7;
        moved = hn::Or(moved, kIn ? bits_of(signs, in_file, 1, in_tile) : bits_of(signs, in_tile, 1, in_file));
      }
      write_bits(to, i % 2, word, hn::Set(kU32, 0x0FFFFFFF), moved);
    }
  }

  // With the eighth signs in place of the scale. Each makes the number of negative weights even.
  static HWY_INLINE VU32 read(Block block, int strip) {
    const VU32 signs = bits_of(block.word(kFirstWord + strip * kStep), 0, 28);
    VU32 parity = hn::Xor(signs, hn::ShiftLeft<16>(signs));
    parity = hn::Xor(parity, hn::ShiftLeft<8>(parity));
    return hn::OrAnd(signs, hn::Xor(parity, hn::ShiftLeft<4>(parity)), hn::Set(kU32, 0xF0000000));
  }

  static TileKernel moved_by(TileKernel kernel) {
    kernel.move_codes_in = move<true>;
    kernel.move_codes_out = move<false>;
    return kernel;
  }
};

template <class Type, int kBytes, int kGroupWeights, int kGridEntries>
struct Iq2 : GridType<Type, kBytes, kGroupWeights, 86, 43.0F> {
  Iq2() = delete;

  static constexpr int kEntries = kGridEntries, kEntryWeights = 8;
  static constexpr float kUnit = 0.125F;
  static constexpr std::array kLevels = {43 + 8, 43 + 25, 43 + 43};
};

// For each strip: a word of indices; a word of four times seven signs, and the scale.
struct Iq2Xxs : Iq2<Iq2Xxs, 66, 32, 256> {
  static constexpr std::array kIndexBytes = {2};

  using Signs = SevenSigns<1, 2>;

  static HWY_NOINLINE void unpack_span(const std::byte* weights, KeptStrip* HWY_RESTRICT kept, const std::byte* ahead) {
    Prefetcher prefetcher{ahead, Prefetcher::stride_for(kStripBytes<Iq2Xxs> / 2, 1)};
    HWY_UNROLL(1)
    for (unsigned i = 0; i < 2 * kSpanStrips; ++i) {
      prefetcher.advance(kStripBytes<Iq2Xxs> / 2, 0, 1);
      const Block block(weights, i % 2);
      const VU32 signs = Signs::read(block, i / 2);
      std::array<VU32, 2> levels;
      HWY_UNROLL(4)
      for (int entry = 0; entry < 4; ++entry) {
        if (entry % 2 == 0) levels = look_up_two<8>(grid.data(), block.from_word(i / 2 * 2), entry);
        const VU32 both = hn::OrAnd(levels[entry % 2], shift_down(signs, entry - 3), every_byte(0x88));
        kept[i / 2][2 * entry][i % 2] = codes_of</*kFlip=*/8>(hn::And(both, every_byte(15)));
        kept[i / 2][2 * entry + 1][i % 2] = codes_of</*kFlip=*/8>(hn::And(hn::ShiftRight<4>(both), every_byte(15)));
      }
    }
  }
  static HWY_INLINE VU32 four_scales(Block block, int word) { return top_nibbles(block, 8 * word + 1, 2); }
};

// 16 words, each half of which is a 9-bit index and seven signs; 2 of scales.
struct Iq2Xs : Iq2<Iq2Xs, 74, 16, 512> {
  static constexpr std::array kIndexBytes = {2, 3};

  static HWY_INLINE VU32 two_indices(Block block, int strip, int pair) {
    return hn::And(block.word(2 * strip + pair), hn::Set(kU32, 0x01FF01FF));
  }
  static HWY_INLINE VU32 signs(Block block, int strip) {
    const VU32 high_bytes = hn::BitwiseIfThenElse(hn::Set(kU32, 0x00FF00FF), hn::ShiftRight<8>(block.word(2 * strip)),
                                                  block.word(2 * strip + 1));
    return with_parity(hn::And(hn::ShiftRight<1>(pick_bytes(high_bytes, 0, 2, 1, 3)), every_byte(0x7F)));
  }
  static HWY_INLINE VU32 four_scales(Block block, int word) { return four_nibbles(block, 16, word); }
};

// 8 words of indices; 8 of signs; 2 of the indices' two high bits; 2 of scales.
struct Iq2S : Iq2<Iq2S, 82, 16, 1024> {
  static constexpr std::array kIndexBytes = {2, 66};

  static HWY_INLINE VU32 two_indices(Block block, int strip, int pair) {
    return join_indices(block.word(strip), pair, strip_bits(block, 16, strip, 8), 4 * pair, 2, 2);
  }
  static HWY_INLINE VU32 signs(Block block, int strip) { return block.word(8 + strip); }
  static HWY_INLINE VU32 four_scales(Block block, int word) { return four_nibbles(block, 18, word); }
};

// 16 words of indices; 8 of four times seven signs, and a scale.
struct Iq3Xxs : GridType<Iq3Xxs, 98, 32, 63, 32.0F> {
  static constexpr int kEntries = 256, kEntryWeights = 4;
  static constexpr float kUnit = 0.5F;
  static constexpr std::array kLevels = {34, 38, 42, 46, 50, 54, 58, 63};
  static constexpr std::array kIndexBytes = {2};

  // Its many look-ups wait for loads, and the multiplications fill that time.
  static constexpr Unpacking kUnpacking = Unpacking::kModest;
  static constexpr bool kQuadsShareWork = true;
  using Signs = SevenSigns<16, 1>;

  static HWY_INLINE std::array<VU32, 2> two_quads(Block block, int strip, int quad) {
    std::array codes = look_up_two<8>(grid.data(), block.from_word(2 * strip + quad / 4), quad % 4);
    HWY_UNROLL(2)
    for (int i = 0; i < 2; ++i) {
      const VU32 signs = shift_down(Signs::read(block, strip), 4 * i + quad / 2 - 3);
      codes[i] = codes_of</*kFlip=*/8>(hn::OrAnd(codes[i], signs, every_byte(8)));
    }
    return codes;
  }
  static HWY_INLINE VU32 four_scales(Block block, int word) { return top_nibbles(block, 16 + 4 * word, 1); }
};

// 16 words of indices; 2 of their ninth bits; 8 of signs; 1 of scales. The weights are odd, so 4 bits hold their codes.
struct Iq3S : GridType<Iq3S, 110, 32, 15, 7.5F> {
  static constexpr int kEntries = 512, kEntryWeights = 4;
  static constexpr float kUnit = 2;
  static constexpr std::array kLevels = {8, 9, 10, 11, 12, 13, 14, 15};
  static constexpr std::array kIndexBytes = {2, 66};

  static HWY_INLINE VU32 two_indices(Block block, int strip, int pair) {
    return join_indices(block.word(2 * strip + pair / 2), pair % 2, strip_bits(block, 16, strip, 8), 2 * pair, 1, 1);
  }
  static HWY_INLINE VU32 signs(Block block, int strip) { return block.word(18 + strip); }
  static HWY_INLINE VU32 four_scales(Block block, int word) { return four_nibbles(block, 26, word); }
};

// A weight is -1, 0 or 1, plus an eighth. The sign belongs to the eighth, and is the same for a whole entry.
template <class Type, int kBytes, int kGroupWeights>
struct Iq1 : GridType<Type, kBytes, kGroupWeights, 9, 4.5F> {
  Iq1() = delete;

  static constexpr int kEntries = 2048, kEntryWeights = 8;
  static constexpr float kUnit = 0.25F;
  static constexpr std::array kLevels = {1, 5, 9};

  static constexpr int flipped(int code) { return code - 1; }
};

// 8 words of indices; 4 in which each strip has 16 bits: three more for each index, three of scale, and the sign.
struct Iq1S : Iq1<Iq1S, 50, 32> {
  static constexpr std::array kIndexBytes = {2, 34};

  static HWY_INLINE VU32 two_indices(Block block, int strip, int pair) {
    return join_indices(block.word(strip), pair, strip_bits(block, 8, strip, 16), 6 * pair, 3, 3);
  }
  static HWY_INLINE VU32 signs(Block block, int strip) {
    return test_bytes(pick_bytes(strip_bits(block, 8, strip, 16), 1, 1, 1, 1), every_byte(0x80));
  }
  static HWY_INLINE VU32 four_scales(Block block, int word) {
    const auto scale = [&](int i) HWY_ATTR { return bits_of(strip_bits(block, 8, 4 * word + i, 16), 12, 3, 8 * i); };
    return hn::Or(hn::Or3(scale(0), scale(1), scale(2)), scale(3));
  }
};

// 8 words of indices; 4 with a nibble for each, of three more bits and the sign; 2 in which each half has four 3-bit
// scales and a nibble of the f16.
struct Iq1M : Iq1<Iq1M, 56, 16> {
  static constexpr std::array kIndexBytes = {0, 32};

  static HWY_INLINE VU32 two_indices(Block block, int strip, int pair) {
    return join_indices(block.word(strip), pair, strip_bits(block, 8, strip, 16), 8 * pair, 4, 3);
  }
  static HWY_INLINE VU32 signs(Block block, int strip) {
    return test_bytes(pick_bytes(strip_bits(block, 8, strip, 16), 0, 0, 1, 1), hn::Set(kU32, 0x80088008));
  }
  static HWY_INLINE VU32 four_scales(Block block, int word) { return spread(strip_bits(block, 12, word, 16), 3, 3); }
  static HWY_INLINE VF32 scale(Block block) {
    const auto nibble = [&](int i) HWY_ATTR { return bits_of(strip_bits(block, 12, i, 16), 12, 4, 4 * i); };
    return f16_to_float(hn::Or(hn::Or3(nibble(0), nibble(1), nibble(2)), nibble(3)));
  }
  static void set_scale_to_one(std::span<uint8_t> block) {
    block[53] = 0xC0;
    block[55] = 0x30;
  }
};

}  // namespace

std::optional<TileKernel> find_grid_kernel(TensorType type) {
  if (type == TensorType::kIQ1_S) return Iq1S::kernel(type);
  if (type == TensorType::kIQ1_M) return Iq1M::kernel(type);
  if (type == TensorType::kIQ2_XXS) return Iq2Xxs::Signs::moved_by(Iq2Xxs::kernel(type));
  if (type == TensorType::kIQ2_XS) return Iq2Xs::kernel(type);
  if (type == TensorType::kIQ2_S) return Iq2S::kernel(type);
  if (type == TensorType::kIQ3_XXS) return Iq3Xxs::Signs::moved_by(Iq3Xxs::kernel(type));
  if (type == TensorType::kIQ3_S) return Iq3S::kernel(type);
  return std::nullopt;
}

}  // namespace gallop::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE && !defined(GALLOP_DOT_EXTENSION)
namespace gallop::kernels {

HWY_EXPORT(find_grid_kernel);

std::optional<TileKernel> find_grid_kernel(TensorType type) { return HWY_DYNAMIC_DISPATCH(find_grid_kernel)(type); }

}  // namespace gallop::kernels
#endif
