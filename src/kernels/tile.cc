#include "kernels/tile.h"

#include <hwy/highway.h>

#include <array>
#include <cstring>
#include <type_traits>
#include <utility>

#include "base/processor.h"
#include "kernels/product/families.h"

namespace gallop::kernels {
namespace {

// One block of all the rows of a tile.
struct alignas(64) BlockBuffer {
  std::byte bytes[kMaxTileRows * kMaxMovedBlockBytes];
};

// Word i of each of four rows goes to `to + offsets[i]`.
HWY_INLINE void transpose_square(const std::byte* from, size_t row_bytes, std::byte* to,
                                 std::array<size_t, 4> offsets) {
  namespace hn = hwy::HWY_NAMESPACE;
  const hn::Full128<uint8_t> bytes;
  const hn::Full128<uint32_t> words;
  const auto load = [&](size_t row) {
    return hn::BitCast(words, hn::LoadU(bytes, reinterpret_cast<const uint8_t*>(from + row * row_bytes)));
  };
  const auto store_two = [&](auto even_rows, auto odd_rows, size_t word) {
    const auto at = [&](size_t i) { return reinterpret_cast<uint8_t*>(to + offsets[word + i]); };
    hn::StoreU(hn::BitCast(bytes, hn::InterleaveLower(words, even_rows, odd_rows)), bytes, at(0));
    hn::StoreU(hn::BitCast(bytes, hn::InterleaveUpper(words, even_rows, odd_rows)), bytes, at(1));
  };
  const auto a = load(0), b = load(1), c = load(2), d = load(3);
  store_two(hn::InterleaveLower(words, a, c), hn::InterleaveLower(words, b, d), 0);
  store_two(hn::InterleaveUpper(words, a, c), hn::InterleaveUpper(words, b, d), 2);
}

// Rows `first` to `first + count` of one block of a tile.
struct BlockRows {
  TileKernel kernel;  // A copy, which the stores to a tile cannot change.
  size_t first, count;

  // Calls `copy(offset in the file's block, offset in the tile's, size)` for each piece of the first row, from word
  // `first_word` on. The other rows' pieces follow it in the tile. The size is a std::integral_constant, so that a copy
  // is one instruction.
  template <class Copy>
  HWY_INLINE void for_each_piece(const Copy& copy, size_t first_word = 0) const {
    const size_t end = 4 * words();
    for (size_t at = 4 * first_word; at < end; at += 4) copy(words_in_file() + at, in_tile(at, 4), Size<4>());
    const size_t scale_at = kernel.scale_first ? 0 : end;
    if (odd_bytes() == 2) copy(scale_at, in_tile(end, 2), Size<2>());
    if (odd_bytes() == 1) copy(scale_at, in_tile(end, 1), Size<1>());
  }

  HWY_INLINE void interleave(const std::byte* from, size_t row_bytes, std::byte* block) const {
    const size_t in_squares = count % 4 == 0 ? words() / 4 * 4 : 0;
    for (size_t at = 0; at < 4 * in_squares; at += 16) {
      const std::array to = {in_tile(at, 4), in_tile(at + 4, 4), in_tile(at + 8, 4), in_tile(at + 12, 4)};
      const std::byte* square = from + words_in_file() + at;
      for (size_t row = 0, rows = count; row < rows; row += 4) {
        transpose_square(square + row * row_bytes, row_bytes, block + 4 * row, to);
      }
    }
    interleave_pieces(from, row_bytes, block, in_squares);
  }

  HWY_INLINE void interleave_pieces(const std::byte* from, size_t row_bytes, std::byte* block,
                                    size_t first_word) const {
    const auto copy = [=, rows = count](size_t in_file, size_t to, auto size) {
#pragma GCC unroll 8
      for (size_t row = 0; row < rows; ++row)
        std::memcpy(block + to + row * size, from + in_file + row * row_bytes, size);
    };
    for_each_piece(copy, first_word);
  }

 private:
  template <size_t kBytes>
  using Size = std::integral_constant<size_t, kBytes>;

  size_t words() const { return kernel.block_bytes / 4; }
  size_t odd_bytes() const { return kernel.block_bytes % 4; }
  size_t words_in_file() const { return kernel.scale_first ? odd_bytes() : 0; }

  // Of the first row's piece that begins `at` bytes after its first word.
  size_t in_tile(size_t at, size_t size) const {
    at += kernel.tail_bytes;
    if (std::cmp_greater_equal(at, kernel.block_bytes)) at -= kernel.block_bytes;
    return at * kernel.rows + first * size;
  }
};

// The processor's own prefetcher follows only a few of a tile's rows at once.
void prefetch(const std::byte* from, size_t bytes) {
  for (size_t at = 0; at < bytes; at += 64) __builtin_prefetch(from + at, 0, 2);
}

int64_t best_target() {
  const int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
  return targets & -targets;
}

bool& dot_extension_available() {
  static bool available = has_dot_extension();
  return available;
}

bool uses_dot_extension() { return dot_extension_available() && (best_target() & (HWY_AVX2 | HWY_ALL_NEON)) != 0; }

}  // namespace

void TileKernel::pack(const std::byte* from, int columns, std::byte* tile, int first, int count) const {
  const BlockRows part{*this, static_cast<size_t>(first), static_cast<size_t>(count)};
  const size_t stride = row_bytes(columns);
  if (block_weights == 1) {
    for (size_t at = 0; at < stride; at += block_bytes) part.interleave_pieces(from + at, stride, tile + at * rows, 0);
    return;
  }
  const auto interleave = [&](size_t at, std::byte* to) {
    if (count == rows) prefetch(from + (stride + at) * rows, size_t{1} * rows * block_bytes);
    part.interleave(from + at, stride, to);
  };
  if (!move_codes_in) {
    for (size_t at = 0; at < stride; at += block_bytes) interleave(at, tile + at * rows);
    return;
  }
  const size_t size = size_t{1} * rows * block_bytes;
  BlockBuffer plain, moved;
  std::memset(plain.bytes, 0, size);
  for (size_t at = 0; at < stride; at += block_bytes, tile += size) {
    interleave(at, plain.bytes);
    // Other rows of the tile must stay as they are.
    std::byte* to = count == rows ? tile : moved.bytes;
    std::memcpy(to, plain.bytes, size);
    move_codes_in(plain.bytes, to);
    if (to == tile) continue;
    part.for_each_piece([&](size_t /*in_file*/, size_t in_tile, size_t piece) {
      std::memcpy(tile + in_tile, to + in_tile, piece * count);
    });
  }
}

void TileKernel::unpack(const std::byte* tile, int row, int columns, std::byte* to) const {
  const BlockRows part{*this, static_cast<size_t>(row), 1};
  const size_t size = size_t{1} * rows * block_bytes;
  BlockBuffer plain;
  for (const std::byte* end = to + row_bytes(columns); to < end; to += block_bytes, tile += size) {
    if (move_codes_out) {
      std::memcpy(plain.bytes, tile, size);
      move_codes_out(tile, plain.bytes);
    }
    const std::byte* block = move_codes_out ? plain.bytes : tile;
    part.for_each_piece(
        [=](size_t in_file, size_t in_tile, auto piece) { std::memcpy(to + in_file, block + in_tile, piece); });
  }
}

std::optional<TileKernel> find_tile_kernel(TensorType type) {
  constexpr std::array kFamilies = {find_float_kernel, find_block_kernel, find_k_kernel, find_ternary_kernel,
                                    find_grid_kernel};
  constexpr std::array kDotFamilies = {find_float_kernel, N_DOT::find_block_kernel, N_DOT::find_k_kernel,
                                       N_DOT::find_ternary_kernel, N_DOT::find_grid_kernel};
  for (const auto find : uses_dot_extension() ? kDotFamilies : kFamilies) {
    if (const std::optional<TileKernel> kernel = find(type)) return kernel;
  }
  return std::nullopt;
}

const char* instruction_set() {
  if (HWY_ARCH_ARM) return uses_dot_extension() ? "NEON_DOT" : "NEON";
  return uses_dot_extension() ? "AVX_VNNI" : hwy::TargetName(best_target());
}

void set_dot_extension_for_test(bool available) { dot_extension_available() = available; }

}  // namespace gallop::kernels
