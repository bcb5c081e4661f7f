#include "kernels/tile.h"

#include <hwy/highway.h>

#include <cstring>
#include <type_traits>
#include <utility>

#include "kernels/product/families.h"

namespace gallop::kernels {
namespace {

// One block of all the rows of a tile.
struct alignas(64) BlockBuffer {
  std::byte bytes[kMaxTileRows * kMaxMovedBlockBytes];
};

// Rows `first` to `first + count` of one block of a tile.
struct BlockRows {
  const TileKernel& kernel;
  size_t first, count;

  // Calls `copy(offset in the file's block, offset in the tile's, size)` for each piece of the first row. The other
  // rows' pieces follow it in the tile. The size is a std::integral_constant, so that a copy is one instruction.
  template <class Copy>
  void for_each_piece(const Copy& copy) const {
    const auto piece = [&](size_t in_file, size_t at, auto size) {
      at += kernel.tail_bytes;
      if (std::cmp_greater_equal(at, kernel.block_bytes)) at -= kernel.block_bytes;
      copy(in_file, at * kernel.rows + first * size, size);
    };
    const size_t odd_bytes = kernel.block_bytes % 4;
    const size_t word_bytes = kernel.block_bytes - odd_bytes;
    const size_t words_at = kernel.scale_first ? odd_bytes : 0;
    for (size_t at = 0; at < word_bytes; at += 4) piece(words_at + at, at, Size<4>());
    const size_t scale_at = kernel.scale_first ? 0 : word_bytes;
    if (odd_bytes == 2) piece(scale_at, word_bytes, Size<2>());
    if (odd_bytes == 1) piece(scale_at, word_bytes, Size<1>());
  }

  void interleave(const std::byte* from, size_t row_bytes, std::byte* block) const {
    for_each_piece([=, rows = count](size_t in_file, size_t in_tile, auto size) {
#pragma GCC unroll 8
      for (size_t row = 0; row < rows; ++row)
        std::memcpy(block + in_tile + row * size, from + in_file + row * row_bytes, size);
    });
  }

 private:
  template <size_t kBytes>
  using Size = std::integral_constant<size_t, kBytes>;
};

}  // namespace

void TileKernel::pack(const std::byte* from, int columns, std::byte* tile, int first, int count) const {
  const BlockRows part{*this, static_cast<size_t>(first), static_cast<size_t>(count)};
  const size_t stride = row_bytes(columns);
  if (!move_codes_in) {
    for (size_t at = 0; at < stride; at += block_bytes) part.interleave(from + at, stride, tile + at * rows);
    return;
  }
  const size_t size = size_t{1} * rows * block_bytes;
  BlockBuffer plain, moved;
  std::memset(plain.bytes, 0, size);
  for (size_t at = 0; at < stride; at += block_bytes, tile += size) {
    part.interleave(from + at, stride, plain.bytes);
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
  for (const auto find : {find_float_kernel, find_block_kernel, find_k_kernel, find_ternary_kernel, find_grid_kernel}) {
    if (const std::optional<TileKernel> kernel = find(type)) return kernel;
  }
  return std::nullopt;
}

const char* instruction_set() {
  const int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
  return hwy::TargetName(targets & -targets);
}

}  // namespace gallop::kernels
