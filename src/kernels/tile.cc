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
  const auto interleave = [&](size_t at, std::byte* to) {
    if (count == rows && block_weights > 1) prefetch(from + (stride + at) * rows, size_t{1} * rows * block_bytes);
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
