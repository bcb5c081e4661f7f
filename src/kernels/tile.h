#pragma once

#include <cstddef>
#include <optional>

#include "kernels/activations.h"
#include "weights/tensor_type.h"

// A tile is a few rows of a matrix, interleaved so that each lane of a vector holds 4 bytes of a different row, and a
// product needs no horizontal sum. It has two vectors' worth of rows, and takes exactly as many bytes as in the file.
//
// For each block of columns it stores word 0 of every row's block, then word 1, and so on. Where the size of a block
// leaves bytes over, they are its scale, and those of all rows come last. Some types also have their scales and the
// bits of their codes moved about within the block.
namespace gallop::kernels {

inline constexpr int kMaxTileRows = 32;
inline constexpr int kMaxMovedBlockBytes = 210;  // Of a type whose codes are moved.

// Sets sums[i * tile rows + j] to row j of the tile times row i of `x`, in an order of summation that depends on
// nothing but the instruction set. Meanwhile prefetches as many bytes as the tile has, from `ahead` on.
using TileProduct = void (*)(const std::byte* tile, const Activations& x, float* sums, const std::byte* ahead);

// How one weight type is tiled and multiplied on this processor.
struct TileKernel {
  TileProduct multiply;
  ActivationFormat format;
  int rows;
  int block_weights;
  int block_bytes;
  bool scale_first;  // Whether the odd bytes, if any, begin the file's block or end it.
  // These last bytes of a block come first in the tile: they hold scales, which a product reads first.
  int tail_bytes = 0;
  // Null, or they rewrite the codes in `to`, a copy of one block of a tile, from the file's order and back to it.
  void (*move_codes_in)(const std::byte* from, std::byte* to) = nullptr;
  void (*move_codes_out)(const std::byte* from, std::byte* to) = nullptr;

  size_t row_bytes(int columns) const { return size_t{1} * columns / block_weights * block_bytes; }
  // How far ahead to prefetch in a stream of tiles. Wider vectors go through it faster.
  size_t lead_bytes() const { return rows < kMaxTileRows ? 2048 : 3072; }
  size_t tile_bytes(int columns) const { return rows * row_bytes(columns); }

  // Copies `count` rows in the file's layout into a tile, from its row `first` on.
  void pack(const std::byte* from, int columns, std::byte* tile, int first, int count) const;
  void unpack(const std::byte* tile, int row, int columns, std::byte* to) const;
};

// Nothing if the type has no unpacker.
std::optional<TileKernel> find_tile_kernel(TensorType type);

// Such as "AVX2".
const char* instruction_set();

// Overrides `has_dot_extension()`, for kernels that are found later.
void set_dot_extension_for_test(bool available);

}  // namespace gallop::kernels
