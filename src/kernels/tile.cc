#include "kernels/tile.h"

#include <hwy/highway.h>

#include <cstring>

#include "kernels/product/families.h"

namespace gallop::kernels {
namespace {

// Calls `copy(offset in the rows, offset in the tile, size)` for each piece of `count` rows, in the tile's order.
template <class Copy>
void for_each_piece(const TileKernel& kernel, int columns, int first, int count, const Copy& copy) {
  const size_t row_bytes = kernel.row_bytes(columns);
  const size_t tile_rows = kernel.rows;
  const size_t block_bytes = kernel.block_bytes;
  const size_t words = block_bytes / 4;
  const bool has_scale = block_bytes % 4 != 0;
  const size_t words_at = has_scale && kernel.scale_first ? 2 : 0;
  const size_t scale_at = kernel.scale_first ? 0 : 4 * words;
  for (size_t block = 0; block < row_bytes; block += block_bytes) {
    for (size_t word = 0; word < words; ++word) {
      const size_t from = block + words_at + 4 * word;
      const size_t to = (block + 4 * word) * tile_rows + 4 * first;
#pragma GCC unroll 8
      for (int row = 0; row < count; ++row) copy(from + row * row_bytes, to + 4 * row, 4);
    }
    if (!has_scale) continue;
    const size_t to = (block + 4 * words) * tile_rows + 2 * first;
    for (int row = 0; row < count; ++row) copy(block + scale_at + row * row_bytes, to + 2 * row, 2);
  }
}

}  // namespace

void TileKernel::pack(const std::byte* from, int columns, std::byte* tile, int first, int count) const {
  for_each_piece(*this, columns, first, count, [=](size_t in_rows, size_t in_tile, size_t size) {
    std::memcpy(tile + in_tile, from + in_rows, size);
  });
}

void TileKernel::unpack(const std::byte* tile, int row, int columns, std::byte* to) const {
  for_each_piece(*this, columns, row, 1,
                 [=](size_t in_rows, size_t in_tile, size_t size) { std::memcpy(to + in_rows, tile + in_tile, size); });
}

std::optional<TileKernel> find_tile_kernel(TensorType type) {
  for (const auto find : {find_float_kernel, find_block_kernel, find_k_kernel, find_ternary_kernel}) {
    if (const std::optional<TileKernel> kernel = find(type)) return kernel;
  }
  return std::nullopt;
}

const char* instruction_set() {
  const int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
  return hwy::TargetName(targets & -targets);
}

}  // namespace gallop::kernels
