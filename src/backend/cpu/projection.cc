#include "backend/cpu/projection.h"

#include <algorithm>

#include "base/ranges.h"
#include "kernels/elementwise.h"

namespace gallop::cpu {
namespace {

// The sums of a block of rows stay in the first-level cache, and its activations mostly in the second.
constexpr int kSumsAtOnce = 2048;
constexpr int kWideRows = 64;
// A task is long enough to stream well. With many rows it is longer, since each task reads all the
// activations, and its weights must only stay in the second-level cache.
constexpr size_t kTaskBytes = 32 << 10;
constexpr size_t kWideTaskBytes = 128 << 10;
constexpr int kTasksPerThread = 4;
// Columns of a row that one task encodes, where nothing ties them to the others.
constexpr int kPartColumns = 8 * kernels::kSpan;

thread_local size_t weight_bytes_planned = 0;

}  // namespace

size_t weight_bytes_read() { return weight_bytes_planned; }

std::span<const float> read_input(const InputRows& input, const std::optional<Norm>& norm, int row, int first,
                                  int count, float* scratch) {
  const int source = input.picked.empty() ? row : input.picked[row];
  std::span<const float> values(input.values[source] + first, count);
  if (norm) {
    kernels::rms_norm(values, norm->weight, norm->epsilon, scratch);
    values = {scratch, values.size()};
  }
  if (input.gates.data != nullptr) {
    kernels::multiply_by_silu(values, input.gates[source] + first, scratch);
    values = {scratch, values.size()};
  }
  return values;
}

void Projection::add(Weights& weights, const Matrix& matrix, std::optional<RowRange> outputs) {
  const RowRange range = outputs.value_or(RowRange{0, matrix.outputs()});
  add(weights.add(matrix.tensor, range), matrix, range.first);
}

void Projection::add(const TiledMatrix& tiles, const Matrix& matrix, int first_output) {
  const kernels::ActivationFormat format = tiles.kernel().format;
  const auto encoding = std::ranges::find_if(
      encodings_, [&](const Encoding& each) { return each.fold == matrix.fold.get() && each.rows.format == format; });
  products_.push_back({&matrix, &tiles, first_output, static_cast<int>(encoding - encodings_.begin())});
  if (encoding == encodings_.end()) encodings_.push_back({matrix.fold.get(), {format, matrix.inputs()}});
}

void Projection::run(Workspace& workspace, const InputRows& input, std::span<const RowGroup> groups,
                     std::span<const Rows> out, Rows residual) {
  encode(workspace, input, groups.back().first + groups.back().count);
  workspace.pool.for_each(plan_tasks(groups, workspace.pool.size()), [&](int task, int thread) {
    const Batch& batch = *std::prev(std::ranges::upper_bound(batches_, task, {}, &Batch::first_task));
    multiply(batch, (task - batch.first_task) * batch.tiles_per_task, out[batch.product], residual,
             workspace.of_thread[thread]);
  });
}

void Projection::encode(Workspace& workspace, const InputRows& input, int rows) {
  size_t bytes = 0;
  for (Encoding& encoding : encodings_) {
    encoding.rows.rows = encoding.rows.stored_rows = rows;
    bytes += encoding.rows.bytes();
  }
  std::byte* next = workspace.activations.reserve(bytes);
  for (Encoding& encoding : encodings_) encoding.rows.data = std::exchange(next, next + encoding.rows.bytes());

  const int columns = encodings_.front().rows.columns;
  const bool whole = norm_ || std::ranges::any_of(encodings_, &Encoding::fold);
  const int part = whole ? columns : kPartColumns;
  const int parts = divide_up(columns, part);
  workspace.pool.for_each(rows * parts, [&](int task, int thread) {
    const int first = task % parts * part;
    float* scratch = workspace.of_thread[thread].floats.reserve<float>(size_t{2} * part);
    encode_part(input, task / parts, first, std::min(part, columns - first), scratch);
  });
}

void Projection::encode_part(const InputRows& input, int row, int first, int count, float* scratch) const {
  const std::span values = read_input(input, norm_, row, first, count, scratch);
  const std::span folded(scratch + count, count);
  for (const auto& [fold, rows] : encodings_) {
    if (fold != nullptr) {
      if (fold->order.empty()) {
        std::ranges::transform(values, fold->signs, folded.begin(), std::multiplies());
      } else {
        for (int i = 0; i < count; ++i) folded[i] = values[fold->order[i]] * fold->signs[i];
      }
      kernels::hadamard(folded, fold->block);
    }
    kernels::store_activations(fold != nullptr ? folded : values, rows, row, first / kernels::kSpan);
  }
}

int Projection::plan_tasks(std::span<const RowGroup> groups, int threads) {
  size_t total_bytes = 0;
  for (const Product& product : products_)
    total_bytes += groups.size() * product.tiles->tiles() * product.tiles->tile_bytes();
  weight_bytes_planned += total_bytes;
  const size_t fair_bytes = divide_up<size_t>(total_bytes, size_t{kTasksPerThread} * threads);
  batches_.clear();
  int tasks = 0;
  for (const RowGroup& group : groups) {
    const size_t task_bytes = std::min(fair_bytes, group.count > kWideRows ? kWideTaskBytes : kTaskBytes);
    for (const auto [index, product] : enumerate(products_)) {
      const int tiles_per_task = static_cast<int>(divide_up(task_bytes, product.tiles->tile_bytes()));
      batches_.push_back({tasks, tiles_per_task, static_cast<int>(index), group});
      tasks += divide_up(product.tiles->tiles(), tiles_per_task);
    }
  }
  return tasks;
}

void Projection::multiply(const Batch& batch, int first_tile, Rows out, Rows residual,
                          Workspace::OfThread& scratch) const {
  const auto& [matrix, tiles, first_output, encoding] = products_[batch.product];
  const auto [expert, first_row, rows] = batch.group;
  const kernels::TileKernel& kernel = tiles->kernel();
  const int end_tile = std::min(tiles->tiles(), first_tile + batch.tiles_per_task);
  const float scale = matrix->scales.empty() ? 1 : matrix->scales[expert];
  const int rows_at_once = kSumsAtOnce / kernel.rows;
  alignas(64) float sums[kSumsAtOnce];
  for (int block = first_row; block < first_row + rows; block += rows_at_once) {
    const kernels::Activations x =
        encodings_[encoding].rows.slice(block, std::min(rows_at_once, first_row + rows - block));
    for (int index = first_tile; index < end_tile; ++index) {
      const TiledMatrix::Tile tile = tiles->tile(expert, index, scratch);
      const int column = index * kernel.rows;
      for (int row = block; row < block + x.rows; ++row) {
        prefetch(std::span(out[row] + column, kernel.rows));
        if (residual.data != nullptr) prefetch(std::span(residual[row] + column, kernel.rows));
      }
      kernel.multiply(tile.data, x, sums, tile.ahead);
      kernels::finish_sums({.sums = sums,
                            .rows = x.rows,
                            .columns = std::min(kernel.rows, tiles->outputs() - column),
                            .scale = scale,
                            .bias = matrix->bias.empty() ? nullptr : &matrix->bias[first_output + column],
                            .residual = residual.data != nullptr ? residual[block] + column : nullptr,
                            .residual_stride = residual.stride,
                            .out = out[block] + column,
                            .out_stride = out.stride});
    }
  }
}

}  // namespace gallop::cpu
