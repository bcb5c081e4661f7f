#include "weights/convert/source.h"

#include <algorithm>
#include <utility>

namespace gallop::convert {

Source stored(const Tensor& tensor) {
  const auto read = [type = tensor.type, data = tensor.data](int64_t row, std::span<float> out) {
    const size_t row_bytes = byte_size(type, out.size());
    dequantize(type, data.subspan(row * row_bytes, row_bytes), out);
  };
  return {.shape = tensor.shape, .read = read, .mapped = {tensor.data}};
}

Source constant(std::vector<float> values) {
  const int64_t length = std::ssize(values);
  return {.shape = {length}, .read = [values = std::move(values)](int64_t, std::span<float> out) {
            std::ranges::copy(values, out.begin());
          }};
}

Source reorder_rows(Source source, Order order) {
  source.read = [read = std::move(source.read), order = std::move(order)](int64_t row, std::span<float> out) {
    read(order(row), out);
  };
  return source;
}

Source reorder_columns(Source source, Order order) {
  source.read = [read = std::move(source.read), order = std::move(order)](int64_t row, std::span<float> out) {
    std::vector<float> original(out.size());
    read(row, original);
    for (size_t column = 0; column < out.size(); ++column) out[column] = original[order(column)];
  };
  return source;
}

Source map_values(Source source, float (*change)(float)) {
  source.read = [read = std::move(source.read), change](int64_t row, std::span<float> out) {
    read(row, out);
    std::ranges::transform(out, out.begin(), change);
  };
  return source;
}

Source stack(std::vector<Source> matrices) {
  const int64_t rows = matrices.front().shape[1];
  Source stacked{.shape = {matrices.front().shape[0], rows, std::ssize(matrices)}};
  for (const Source& matrix : matrices) stacked.mapped.append_range(matrix.mapped);
  stacked.read = [matrices = std::move(matrices), rows](int64_t row, std::span<float> out) {
    matrices[row / rows].read(row % rows, out);
  };
  return stacked;
}

}  // namespace gallop::convert
