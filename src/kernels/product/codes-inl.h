// Hands a product the codes of one span of a tile, unpacking them no more often than pays.
#if defined(GALLOP_KERNELS_PRODUCT_CODES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef GALLOP_KERNELS_PRODUCT_CODES_INL_H_
#undef GALLOP_KERNELS_PRODUCT_CODES_INL_H_
#else
#define GALLOP_KERNELS_PRODUCT_CODES_INL_H_
#endif

#include "kernels/product/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gallop::kernels::HWY_NAMESPACE {

// Asks for memory a little at a time, in step with the arithmetic, so that neither waits for the other.
struct Prefetcher {
  const std::byte* next;
  ptrdiff_t stride;

  // Call this for each `step` below `steps`, which together use `bytes` of weights.
  HWY_INLINE void advance(int bytes, int step, int steps) {
    const int lines = (bytes + kCacheLine - 1) / kCacheLine;
    HWY_UNROLL(16)
    for (int line = lines * step / steps; line < lines * (step + 1) / steps; ++line) {
      __builtin_prefetch(next, 0, 3);
      next += stride;
    }
  }

  // The stride for weights that are gone through `trips` times, in parts of `bytes`.
  static constexpr int stride_for(int bytes, int trips) {
    const int calls = (bytes + kCacheLine - 1) / kCacheLine * trips;
    return (bytes + calls - 1) / calls;
  }
};

// What a type's unpacking costs, beside multiplying by kRowsAtOnce rows.
enum class Unpacking {
  kCheap,   // Every group of rows does it again.
  kModest,  // The first group keeps the codes for the others.
  kCostly,  // A pass of its own does it, with the unpacker's `unpack_span`.
};

// Where a group of rows gets its codes.
enum class Source { kTile, kTileAndKeep, kKept };

inline constexpr int kSpanStrips = kSpan / kStrip;
using KeptStrip = VU32[kStripQuads][2];

template <class Type>
inline constexpr int kStripBytes = kTileRows * Type::kBlockBytes * kStrip / Type::kBlockWeights;

template <class Type, Source kSource>
struct StripReader {
  const std::byte* start;
  int strip_in_block;
  KeptStrip& kept;
  Prefetcher& prefetcher;
  std::array<VU32, 2> two_quads[2];  // Of each side.

  HWY_INLINE VU32 unpack(int quad, int side) {
    if constexpr (requires { Type::two_quads(Block(), 0, 0); }) {
      if (quad % 2 == 0) two_quads[side] = Type::two_quads({start, side}, strip_in_block, quad);
      return two_quads[side][quad % 2];
    } else {
      return Type::codes({start, side}, strip_in_block, quad);
    }
  }

  HWY_INLINE QuadCodes read(int quad) {
    if constexpr (kSource == Source::kKept) {
      return {kept[quad][0], kept[quad][1]};
    } else {
      prefetcher.advance(kStripBytes<Type>, quad, kStripQuads);
      if constexpr (!Type::kQuadsShareWork) forget_target(start);
      const QuadCodes codes = {unpack(quad, 0), unpack(quad, 1)};
      pin(codes[0]);
      pin(codes[1]);
      if constexpr (kSource == Source::kTileAndKeep) {
        kept[quad][0] = codes[0];
        kept[quad][1] = codes[1];
      }
      return codes;
    }
  }
};

template <class Type>
class SpanCodes {
 public:
  HWY_INLINE explicit SpanCodes(const std::byte* weights) : weights_(weights + kTileRows * Type::kTailBytes) {}

  HWY_INLINE void keep_all(const std::byte* ahead) { Type::unpack_span(weights_, kept_, ahead); }

 protected:
  HWY_INLINE Block block_of(size_t strip, int side) const {
    const size_t block = Type::kBlockWeights == kSpan ? 0 : strip / kBlockStrips;
    return {weights_ + block * kTileRows * Type::kBlockBytes, side};
  }

  template <Source kSource>
  HWY_INLINE StripReader<Type, kSource> reader(size_t strip, Prefetcher& prefetcher) {
    const size_t in_block = Type::kBlockWeights == kSpan ? strip : strip % kBlockStrips;
    Block block = block_of(strip, 0);
    if constexpr (requires { Type::kStripWords; }) block = block.from_word(Type::kStripWords * in_block);
    return {block.start, static_cast<int>(in_block), kept_[kSource == Source::kTile ? 0 : strip], prefetcher};
  }

 private:
  static constexpr size_t kBlockStrips = Type::kBlockWeights / kStrip;

  const std::byte* weights_;
  KeptStrip kept_[Type::kUnpacking == Unpacking::kCheap ? 1 : kSpanStrips];
};

}  // namespace gallop::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
