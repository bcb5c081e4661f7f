#pragma once

#include <deque>
#include <string>
#include <vector>

#include "backend/cpu/workspace.h"
#include "kernels/tile.h"
#include "weights/tensor.h"

namespace gallop::cpu {

// The same run of rows in each expert of a tensor. A plain matrix is one expert.
struct RowRange {
  int first, count;
};

// Weights as the products read them. Unless they are repacked, each tile is made from the file when it is needed.
class TiledMatrix {
 public:
  TiledMatrix(Tensor tensor, RowRange rows);
  // A matrix that starts with no rows, in memory of its own. The type must have a kernel.
  TiledMatrix(TensorType type, int inputs, int most_rows);

  // For such a matrix: new rows must then be set, each from a row in the file's layout. Any thread may set a row.
  void resize(int rows) { rows_.count = rows; }
  void set_row(int row, const std::byte* blocks) const;

  const kernels::TileKernel& kernel() const { return kernel_; }
  int inputs() const { return static_cast<int>(tensor_.columns()); }
  int outputs() const { return rows_.count; }
  int tiles() const { return divide_up(outputs(), kernel_.rows); }  // In one expert.
  size_t tile_bytes() const { return tile_bytes_; }

  struct Tile {
    const std::byte* data;
    const std::byte* ahead;  // What to prefetch meanwhile.
  };
  Tile tile(int expert, int index, Workspace::OfThread& scratch) const;
  void read_row(int row, std::span<float> out, Scratch& scratch) const;

 private:
  friend class Weights;

  int experts() const { return static_cast<int>(tensor_.rows() / tensor_.shape[1]); }
  size_t packed_bytes() const { return round_up<size_t>(tile_bytes_ * tiles() * experts(), 64); }
  std::span<const std::byte> file_rows(int expert, int index) const;
  void pack(int expert, int index, std::byte* to, Scratch& floats) const;
  void repack(std::byte* to, Workspace& workspace);

  Tensor tensor_;
  RowRange rows_;
  bool has_kernel_;  // If not, tiles are decoded to F32.
  kernels::TileKernel kernel_;
  size_t tile_bytes_;
  std::byte* packed_ = nullptr;
  Memory own_memory_;
};

// Holds a model's matrices once, in the order of use, so that a pass reads memory from one end to the other.
class Weights {
 public:
  // The results last as long as this object, and may be used after load().
  const TiledMatrix& add(const Tensor& tensor, RowRange rows);
  // For a table whose rows are looked up. It stays in the file, unless a product uses the same tensor.
  const TiledMatrix& add_table(const Tensor& tensor);

  void load(bool repack, Workspace& workspace);
  bool lock() const { return arena_.lock(); }
  std::vector<std::string> describe() const;

 private:
  std::deque<TiledMatrix> matrices_, tables_;
  Memory arena_;
};

}  // namespace gallop::cpu
