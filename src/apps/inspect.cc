#include "apps/inspect.h"

#include <algorithm>
#include <map>
#include <print>
#include <ranges>
#include <string>
#include <vector>

#include "base/text.h"
#include "weights/gguf.h"

namespace gallop {
namespace {

constexpr size_t kShownItems = 5;
constexpr size_t kShownBytes = 60;

using Row = std::vector<std::string>;

// The cells hold text from the file, which must not drive the terminal.
void print_table(const std::vector<Row>& rows) {
  std::vector<size_t> widths;
  for (const Row& row : rows) {
    widths.resize(row.size());
    for (auto [width, cell] : std::views::zip(widths, row)) width = std::max(width, cell.size());
  }
  for (const Row& row : rows) {
    std::string line;
    for (const auto [width, cell] : std::views::zip(widths, row)) line += std::format("{:{}}  ", cell, width);
    line.erase(line.find_last_not_of(' ') + 1);
    std::println("{}", escape_controls(line));
  }
}

std::string show(std::string_view text) {
  if (text.size() <= kShownBytes) return std::format("{:?}", text);
  return std::format("{:?}... ({} bytes)", text.substr(0, kShownBytes), text.size());
}

std::string show(const GgufValue& value) {
  ByteReader reader(value.bytes);
  const auto next = [&] {
    return visit_next(value.kind, reader, []<class T>(T item) {
      if constexpr (std::is_same_v<T, std::string_view>) {
        return show(item);
      } else {
        return std::format("{}", item);
      }
    });
  };
  if (!value.is_array) return next();
  std::vector<std::string> items;
  while (items.size() < std::min<uint64_t>(value.count, kShownItems)) items.push_back(next());
  if (value.count > kShownItems) items.push_back(std::format("... {} in all", value.count));
  return "[" + join(items, ", ") + "]";
}

struct Tally {
  int64_t tensors = 0;
  int64_t weights = 0;
  size_t bytes = 0;

  void add(const Tensor& tensor) {
    ++tensors;
    weights += tensor.weights();
    bytes += tensor.data.size();
  }

  Row row(std::string_view label) const {
    return {std::string(label), std::to_string(tensors), std::to_string(weights), format_bytes(bytes),
            std::format("{:.2f}", 8.0 * bytes / std::max<int64_t>(weights, 1))};
  }
};

std::vector<Row> type_rows(const Gguf& model) {
  std::map<TensorType, Tally> by_type;
  Tally all;
  for (const Tensor& tensor : model.tensors()) {
    by_type[tensor.type].add(tensor);
    all.add(tensor);
  }
  std::vector<Row> rows{{"type", "tensors", "weights", "size", "bits per weight"}};
  for (const auto& [type, tally] : by_type) rows.push_back(tally.row(type_info(type).name));
  rows.push_back(all.row("all"));
  return rows;
}

std::vector<Row> key_rows(const Gguf& model) {
  std::vector<Row> rows{{"key", "type", "value"}};
  for (const auto& [key, value] : model.metadata()) rows.push_back({std::string(key), value.kind_name(), show(value)});
  return rows;
}

std::vector<Row> tensor_rows(const Gguf& model) {
  std::vector<Row> rows{{"tensor", "type", "shape", "size"}};
  for (const Tensor& tensor : model.tensors()) {
    rows.push_back({tensor.name, std::string(type_info(tensor.type).name), format_shape(tensor.shape),
                    format_bytes(tensor.data.size())});
  }
  return rows;
}

}  // namespace

void run_inspect(const InspectOptions& options) {
  const Gguf model(options.file);
  std::println("{} ({})", escape_controls(model.path().string()), format_bytes(model.file_bytes()));
  std::vector tables{key_rows(model), type_rows(model)};
  if (options.tensors) tables.push_back(tensor_rows(model));
  for (const auto& table : tables) {
    std::println("");
    print_table(table);
  }
}

}  // namespace gallop
