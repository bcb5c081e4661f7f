#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backend/cpu/weights.h"
#include "backend/cpu/workspace.h"
#include "backend/program.h"

namespace gallop::cpu {

// The operands of an Input.
struct InputRows {
  Rows values;
  Rows gates;                   // May be null.
  std::span<const int> picked;  // If not empty, row i is row picked[i] of the above.
};

// Columns `first` to `first + count` of a row of an Input. They are in `scratch`, unless they need no work.
std::span<const float> read_input(const InputRows& input, const std::optional<Norm>& norm, int row, int first,
                                  int count, float* scratch);

// By all the projections that this thread has run.
size_t weight_bytes_read();

// Consecutive rows that go through the same expert.
struct RowGroup {
  int expert, first, count;
};

// Matrices that read the same input, which is normed, folded and quantised once for all that want it alike.
class Projection {
 public:
  explicit Projection(std::optional<Norm> norm = {}) : norm_(std::move(norm)) {}

  // `matrix` must outlive this. By default it has all its outputs.
  void add(Weights& weights, const Matrix& matrix, std::optional<RowRange> outputs = {});
  void add(const TiledMatrix& tiles, const Matrix& matrix, int first_output = 0);

  // out[m] = matrix m times the input, plus `residual` if that is not null. The groups cover the rows, in order.
  void run(Workspace& workspace, const InputRows& input, std::span<const RowGroup> groups, std::span<const Rows> out,
           Rows residual = {});

  void run(Workspace& workspace, const InputRows& input, int rows, std::span<const Rows> out, Rows residual = {}) {
    run(workspace, input, {{RowGroup{0, 0, rows}}}, out, residual);
  }

 private:
  struct Encoding {
    const Fold* fold;
    kernels::Activations rows;
  };
  struct Product {
    const Matrix* matrix;
    const TiledMatrix* tiles;
    int first_output;
    int encoding;
  };
  // Consecutive tasks, each a run of tiles.
  struct Batch {
    int first_task, tiles_per_task;
    int product;
    RowGroup group;
  };

  void encode(Workspace& workspace, const InputRows& input, int rows);
  void encode_part(const InputRows& input, int row, int first, int count, float* scratch) const;
  int plan_tasks(std::span<const RowGroup> groups, int threads);
  void multiply(const Batch& batch, int first_tile, Rows out, Rows residual, Workspace::OfThread& scratch) const;

  std::optional<Norm> norm_;
  std::vector<Encoding> encodings_;
  std::vector<Product> products_;
  std::vector<Batch> batches_;
};

}  // namespace gallop::cpu
