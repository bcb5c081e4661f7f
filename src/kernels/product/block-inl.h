// Reads the bit fields of a block in a tile, and moves its codes to the places where they are quickest to read.
#if defined(GALLOP_KERNELS_PRODUCT_BLOCK_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef GALLOP_KERNELS_PRODUCT_BLOCK_INL_H_
#undef GALLOP_KERNELS_PRODUCT_BLOCK_INL_H_
#else
#define GALLOP_KERNELS_PRODUCT_BLOCK_INL_H_
#endif

#include <algorithm>
#include <cstddef>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gallop::kernels::HWY_NAMESPACE {

// Codes are handled in quads, which are four columns with a byte each, and in strips of eight quads.
inline constexpr int kStrip = 32;
inline constexpr int kStripQuads = kStrip / 4;

HWY_INLINE VU32 every_byte(uint32_t value) { return hn::Set(kU32, value * 0x01010101); }

// Shifts right, or left by a negative count.
HWY_INLINE VU32 shift_down(VU32 words, int count) {
  return count >= 0 ? hn::ShiftRightSame(words, count) : hn::ShiftLeftSame(words, -count);
}

// Rearranges each word, whose new bytes are its old ones with these indices.
HWY_INLINE VU32 pick_bytes(VU32 words, uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
  const uint32_t first = a | b << 8 | c << 16 | d << 24;
  return hn::TableLookupBytes(
      words, hn::Dup128VecFromValues(kU32, first, first + 0x04040404, first + 0x08080808, first + 0x0C0C0C0C));
}

HWY_INLINE VF32 f16_to_float(VU32 bits) {
  return hn::PromoteTo(kF32, hn::BitCast(kF16, hn::TruncateTo(hn::RebindToUnsigned<decltype(kF16)>(), bits)));
}

// The same `bits` bits in each byte of a word, from bit `shift` on. They are bits `to` and up of a quad's codes.
struct Field {
  int word, shift, bits;
  int to = 0;
};

// One block of columns, on one side of a tile: a row in each lane.
struct Block {
  const std::byte* start;
  int side;

  HWY_INLINE Block from_word(ptrdiff_t index) const { return {start + 4 * kTileRows * index, side}; }
  HWY_INLINE VU32 word(int index) const {
    return hn::LoadU(kU32, reinterpret_cast<const uint32_t*>(from_word(index).start) + side * kLanes);
  }
  HWY_INLINE VU32 read(Field field) const {
    return hn::And(shift_down(word(field.word), field.shift - field.to),
                   every_byte(((1U << field.bits) - 1) << field.to));
  }
  HWY_INLINE VU32 read(Field low, Field high) const { return hn::Or(read(low), read(high)); }

  // The two odd bytes that follow `words` words.
  HWY_INLINE VF32 scale_after(int words) const { return load_f16(from_word(words).start + 2 * side * kLanes); }
  HWY_INLINE VF32 low_f16(int index) const { return f16_to_float(word(index)); }
  HWY_INLINE VF32 high_f16(int index) const { return f16_to_float(hn::ShiftRight<16>(word(index))); }
};

// Replaces the `bits` of one of a side's words.
HWY_INLINE void write_bits(std::byte* block, int side, int word, VU32 bits, VU32 values) {
  uint32_t* words = reinterpret_cast<uint32_t*>(block) + word * kTileRows + side * kLanes;
  hn::StoreU(hn::BitwiseIfThenElse(bits, values, hn::LoadU(kU32, words)), kU32, words);
}

HWY_INLINE void write_field(std::byte* block, int side, Field field, VU32 codes) {
  write_bits(block, side, field.word, every_byte(((1U << field.bits) - 1) << field.shift),
             shift_down(codes, field.to - field.shift));
}

// A layout reads and writes the codes of a quad. This one does so for any `Places`, whose
// `for_each_field(strip, quad, visit)` says where they are.
template <class Places>
struct FieldLayout {
  static HWY_INLINE VU32 read(Block block, int strip, int quad) {
    VU32 codes = hn::Zero(kU32);
    Places::for_each_field(strip, quad, [&](Field field) HWY_ATTR { codes = hn::Or(codes, block.read(field)); });
    return codes;
  }
  static HWY_INLINE void write(std::byte* block, int side, int strip, int quad, VU32 codes) {
    Places::for_each_field(strip, quad, [&](Field field) HWY_ATTR { write_field(block, side, field, codes); });
  }
};

// Each strip has kBits words to itself, so a loop over strips shifts by constants. The first kBits quads lie in the
// words' low bits, where a mask alone frees them, and the others run on through the bits that are left.
//
// The fields of such a quad are joined by exclusive or, with no mask each. What that mixes in from the words' low bits
// is cancelled when the quad is written, so quads must be written in order.
template <int kBits, int kFirstWord>
struct QuickLayout {
  static HWY_INLINE VU32 read(Block block, int strip, int quad) {
    VU32 codes = hn::Zero(kU32);
    for_each_field(strip, quad, [&](Field field) HWY_ATTR {
      codes = hn::Xor(codes, shift_down(block.word(field.word), field.shift - field.to));
    });
    return hn::And(codes, every_byte((1U << kBits) - 1));
  }

  static HWY_INLINE void write(std::byte* block, int side, int strip, int quad, VU32 codes) {
    const VU32 wrong = hn::Xor(codes, read({block, side}, strip, quad));
    for_each_field(strip, quad, [&](Field field) HWY_ATTR {
      write_field(block, side, field, hn::Xor(Block(block, side).read(field), wrong));
    });
  }

 private:
  template <class Visit>
  static HWY_INLINE void for_each_field(int strip, int quad, const Visit& visit) {
    constexpr int kSpare = 8 - kBits;
    const int first_word = kFirstWord + kBits * strip;
    if (quad < kBits) return visit(Field{first_word + quad, 0, kBits});
    const int begin = (quad - kBits) * kBits;
    HWY_UNROLL(8)
    for (int word = 0; word < kBits; ++word) {
      const int from = std::max(begin, word * kSpare);
      const int bits = std::min(begin + kBits, (word + 1) * kSpare) - from;
      if (bits > 0) visit(Field{first_word + word, kBits + from - word * kSpare, bits, from - begin});
    }
  }
};

// Rewrites the codes of `to`, a copy of the block at `from`. The two layouts must use the same words.
template <class From, class To, int kStrips, int kTailBytes>
void move_codes(const std::byte* HWY_RESTRICT from, std::byte* HWY_RESTRICT to) {
  from += kTileRows * kTailBytes;
  to += kTileRows * kTailBytes;
  HWY_UNROLL(1)
  for (int side = 0; side < 2; ++side) {
    HWY_UNROLL(1)
    for (int strip = 0; strip < kStrips; ++strip) {
      HWY_UNROLL(8)
      for (int quad = 0; quad < kStripQuads; ++quad) {
        To::write(to, side, strip, quad, From::read({from, side}, strip, quad));
      }
    }
  }
}

}  // namespace gallop::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
