#include "backend/cpu/weights.h"

#include <algorithm>
#include <format>
#include <map>
#include <ranges>

#include "base/mapped_file.h"
#include "base/text.h"

namespace gallop::cpu {
namespace {

constexpr size_t kRepackTaskBytes = 4 << 20;

}  // namespace

TiledMatrix::TiledMatrix(Tensor tensor, RowRange rows)
    : tensor_(std::move(tensor)),
      rows_(rows),
      has_kernel_(kernels::find_tile_kernel(tensor_.type)),
      kernel_(*kernels::find_tile_kernel(has_kernel_ ? tensor_.type : TensorType::kF32)),
      tile_bytes_(kernel_.tile_bytes(inputs())) {}

TiledMatrix::TiledMatrix(TensorType type, int inputs, int most_rows)
    : TiledMatrix({"", type, {inputs, most_rows}}, {0, most_rows}) {
  own_memory_ = Memory(packed_bytes());
  packed_ = own_memory_.data();
  resize(0);
}

void TiledMatrix::set_row(int row, const std::byte* blocks) const {
  kernel_.pack(blocks, inputs(), packed_ + row / kernel_.rows * tile_bytes_, row % kernel_.rows, 1);
}

TiledMatrix::Tile TiledMatrix::tile(int expert, int index, Workspace::OfThread& scratch) const {
  if (packed_ != nullptr) {
    const std::byte* data = packed_ + (size_t{1} * expert * tiles() + index) * tile_bytes_;
    return {data, data + kernel_.lead_bytes()};
  }
  std::byte* data = scratch.bytes.reserve(tile_bytes_);
  pack(expert, index, data, scratch.floats);
  return {data, has_kernel_ ? std::to_address(file_rows(expert, index).end()) : data};
}

void TiledMatrix::read_row(int row, std::span<float> out, Scratch& scratch) const {
  const size_t bytes = byte_size(tensor_.type, inputs());
  if (packed_ == nullptr) return dequantize(tensor_.type, tensor_.data.subspan(row * bytes, bytes), out);
  std::byte* blocks = scratch.reserve(bytes);
  kernel_.unpack(packed_ + row / kernel_.rows * tile_bytes_, row % kernel_.rows, inputs(), blocks);
  dequantize(tensor_.type, {blocks, bytes}, out);
}

std::span<const std::byte> TiledMatrix::file_rows(int expert, int index) const {
  const size_t row_bytes = has_kernel_ ? kernel_.row_bytes(inputs()) : byte_size(tensor_.type, inputs());
  const int first = index * kernel_.rows;
  return tensor_.data.subspan((expert * tensor_.shape[1] + rows_.first + first) * row_bytes,
                              std::min(kernel_.rows, outputs() - first) * row_bytes);
}

// Rows beyond the matrix keep whatever `to` held, and their sums are never read.
void TiledMatrix::pack(int expert, int index, std::byte* to, Scratch& floats) const {
  const int count = std::min(kernel_.rows, outputs() - index * kernel_.rows);
  std::span<const std::byte> rows = file_rows(expert, index);
  if (!has_kernel_) {
    const size_t size = size_t{1} * count * inputs();
    const std::span decoded(floats.reserve<float>(size), size);
    dequantize(tensor_.type, rows, decoded);
    rows = std::as_bytes(decoded);
  }
  kernel_.pack(rows.data(), inputs(), to, 0, count);
}

void TiledMatrix::repack(std::byte* to, Workspace& workspace) {
  const int total = experts() * tiles();
  const int per_task = static_cast<int>(divide_up(kRepackTaskBytes, tile_bytes_));
  workspace.pool.for_each(divide_up(total, per_task), [&](int task, int thread) {
    const int first = task * per_task;
    const int last = std::min(total, first + per_task) - 1;
    for (int i = first; i <= last; ++i) {
      pack(i / tiles(), i % tiles(), to + i * tile_bytes_, workspace.of_thread[thread].floats);
    }
    MappedFile::release(
        {file_rows(first / tiles(), first % tiles()).begin(), file_rows(last / tiles(), last % tiles()).end()});
  });
  MappedFile::release(tensor_.data);  // A fault maps its neighbours too, which a task may have released.
  packed_ = to;
}

const TiledMatrix& Weights::add(const Tensor& tensor, RowRange rows) { return matrices_.emplace_back(tensor, rows); }

const TiledMatrix& Weights::add_table(const Tensor& tensor) {
  return tables_.emplace_back(tensor, RowRange{0, static_cast<int>(tensor.rows())});
}

void Weights::load(bool repack, Workspace& workspace) {
  const auto bytes_of = [](auto&& matrices) {
    return std::ranges::fold_left(matrices | std::views::transform(&TiledMatrix::packed_bytes), size_t{0}, std::plus());
  };
  auto with_kernels = matrices_ | std::views::filter(&TiledMatrix::has_kernel_);
  const size_t room = room_for_weights();
  const bool with_experts = bytes_of(with_kernels) <= room;
  auto chosen =
      with_kernels | std::views::filter([&](const auto& each) { return with_experts || each.experts() == 1; });
  if (!repack || bytes_of(chosen) > room) return;

  arena_ = Memory(bytes_of(chosen), Memory::Use::kWhole);
  std::byte* next = arena_.data();
  for (TiledMatrix& matrix : chosen) {
    matrix.repack(next, workspace);
    for (TiledMatrix& table : tables_) {
      if (table.tensor_.data.data() == matrix.tensor_.data.data() && table.outputs() == matrix.outputs()) {
        table.packed_ = next;
      }
    }
    next += matrix.packed_bytes();
  }
}

std::vector<std::string> Weights::describe() const {
  size_t packed = 0;
  size_t mapped = 0;
  std::map<std::string_view, int> without_kernel;
  for (const TiledMatrix& matrix : matrices_) {
    const int64_t weights = int64_t{1} * matrix.inputs() * matrix.outputs() * matrix.experts();
    (matrix.packed_ != nullptr ? packed : mapped) += byte_size(matrix.tensor_.type, weights);
    if (!matrix.has_kernel_) ++without_kernel[type_info(matrix.tensor_.type).name];
  }
  std::vector lines = {std::format("weights: {} repacked", format_bytes(packed))};
  if (mapped > 0) lines.front() += std::format(", {} read from the file, which is slower", format_bytes(mapped));
  for (const auto& [name, count] : without_kernel) {
    lines.push_back(std::format("{} has no fast kernel: {} matrices are decoded in every pass", name, count));
  }
  return lines;
}

}  // namespace gallop::cpu
