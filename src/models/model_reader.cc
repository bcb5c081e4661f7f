#include "models/model_reader.h"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "models/folds.h"

namespace gallop {
namespace {

constexpr int kMaxBlocks = 1024;
constexpr int kMaxAxis = 1 << 24;

// Ollama packs the vision tower and the multi-token prediction block into the model's file, and ik_llama.cpp a
// head for drafts.
constexpr auto kOtherNetworks = std::to_array<std::string_view>({"v.", "mm.", "mtp.", "output_extra."});
// Hints for quantising activations and the cache to 8-bit floats, which we do not do.
constexpr auto kHints = std::to_array<std::string_view>({".input_scale", ".k_scale", ".v_scale"});

std::string block_prefix(int index) { return std::format("blk.{}.", index); }

std::vector<float> decode(const Tensor& tensor, int64_t count) {
  std::vector<float> values(count);
  blaming(tensor.name, [&] { dequantize(tensor.type, tensor.data.first(byte_size(tensor.type, count)), values); });
  return values;
}

Matrix view_outputs(Matrix matrix, int64_t first, int64_t count) {
  Tensor& tensor = matrix.tensor;
  const size_t row_bytes = byte_size(tensor.type, tensor.columns());
  tensor.name += std::format("[{}:{}]", first, first + count);
  tensor.shape[1] = count;
  tensor.data = tensor.data.subspan(first * row_bytes, count * row_bytes);
  if (!matrix.bias.empty()) matrix.bias = {matrix.bias.begin() + first, matrix.bias.begin() + first + count};
  return matrix;
}

}  // namespace

struct ModelReader::Shared {
  const Gguf& file;
  Metadata keys;
  int width = keys.integer("embedding_length", 1, kMaxAxis);
  int blocks = keys.integer("block_count", 1, kMaxBlocks);
  int layers = blocks - keys.integer("nextn_predict_layers", 0, blocks - 1, 0);
  Folds folds = read_folds(file, keys);
  std::unordered_set<const Tensor*> taken;
};

ModelReader::ModelReader(const Gguf& file, std::string_view architecture)
    : shared_(std::make_shared<Shared>(file, Metadata(file, std::format("{}.", architecture)))) {}

const Metadata& ModelReader::keys() const { return shared_->keys; }

int ModelReader::width() const { return shared_->width; }

std::vector<ModelReader> ModelReader::layers() const {
  std::vector<ModelReader> layers;
  layers.reserve(shared_->layers);
  for (int index = 0; index < shared_->layers; ++index) layers.push_back(layer(index));
  return layers;
}

std::optional<ModelReader> ModelReader::mtp_layer() const {
  const ModelReader block = layer(shared_->layers);
  return block.has("nextn.eh_proj.weight") ? std::optional(block) : std::nullopt;
}

ModelReader ModelReader::layer(int index) const {
  ModelReader reader = *this;
  reader.prefix_ = block_prefix(index);
  reader.layer_index_ = index;
  return reader;
}

bool ModelReader::has(std::string_view name) const {
  return shared_->file.find_tensor(prefix_ + std::string(name)) != nullptr;
}

std::optional<Matrix> ModelReader::own_table(std::string_view stem) const {
  return has(std::format("{}.weight", stem)) ? std::optional(scaled_matrix(stem, 2)) : std::nullopt;
}

Matrix ModelReader::embedding() const {
  Matrix table = scaled_matrix("token_embd", 2);
  if (table.inputs() != width()) {
    fail("{} is {}, but {} has rows of {}", keys().name("embedding_length"), width(), table.tensor.name,
         table.inputs());
  }
  table.fold = shared_->folds.embedding;
  return table;
}

Matrix ModelReader::head() const {
  Matrix table = embedding();
  if (!has("output.weight")) return table;
  Matrix head = matrix("output");
  if (head.outputs() != table.outputs()) {
    fail("{} has {} tokens, but {} has {}", head.tensor.name, head.outputs(), table.tensor.name, table.outputs());
  }
  return head;
}

Matrix ModelReader::matrix(std::string_view stem) const {
  Matrix matrix = scaled_matrix(stem, 2);
  if (const auto bias = std::format("{}.bias", stem); has(bias)) matrix.bias = floats(bias, matrix.outputs());
  return matrix;
}

Matrix ModelReader::experts(std::string_view stem) const { return scaled_matrix(stem, 3); }

Norm ModelReader::norm(std::string_view stem, int size) const {
  return {floats(std::format("{}.weight", stem), size),
          static_cast<float>(keys().positive("attention.layer_norm_rms_epsilon"))};
}

std::vector<float> ModelReader::floats(std::string_view name, int64_t size) const {
  const Tensor& tensor = take(name);
  if (tensor.weights() != size) {
    fail("{} has {} values, but the rest of the model needs {}", tensor.name, tensor.weights(), size);
  }
  return decode(tensor, size);
}

void ModelReader::check_all_taken() const {
  std::vector<std::string> skipped(kOtherNetworks.begin(), kOtherNetworks.end());
  for (int index = shared_->layers; index < shared_->blocks; ++index) skipped.push_back(block_prefix(index));
  for (const Tensor& tensor : shared_->file.tensors()) {
    const bool known =
        shared_->taken.contains(&tensor) ||
        std::ranges::any_of(skipped, [&](const auto& start) { return tensor.name.starts_with(start); }) ||
        std::ranges::any_of(kHints, [&](auto end) { return tensor.name.ends_with(end); });
    if (!known) fail("the tensor {} has no place in this architecture as Gallop knows it", tensor.name);
  }
}

const Tensor& ModelReader::take(std::string_view name) const {
  const Tensor* tensor = shared_->file.find_tensor(prefix_ + std::string(name));
  if (tensor == nullptr) fail("the tensor {}{} is missing", prefix_, name);
  shared_->taken.insert(tensor);
  return *tensor;
}

Tensor ModelReader::weights(std::string_view name, size_t axes) const {
  Tensor tensor = take(name);
  // Writers drop or add trailing axes of length 1.
  const int64_t count = tensor.weights();
  const std::string stored_shape = format_shape(tensor.shape);
  tensor.shape.resize(axes, 1);
  if (tensor.weights() != count || std::ranges::max(tensor.shape) > kMaxAxis) {
    fail("{} cannot have the shape {}", tensor.name, stored_shape);
  }
  decode(tensor, type_info(tensor.type).block_weights);  // Throws for a type that holds no weights.
  return tensor;
}

std::vector<int32_t> ModelReader::indices(std::string_view name, int end) const {
  const Tensor& tensor = take(name);
  if (tensor.type != TensorType::kI64) fail("{} has the type {}, not I64", tensor.name, type_info(tensor.type).name);
  std::vector<int64_t> values(tensor.weights());
  std::ranges::copy(tensor.data, std::as_writable_bytes(std::span(values)).begin());
  for (const int64_t value : values) {
    if (value < 0 || value >= end) fail("{} holds {}, but needs numbers from 0 to {}", tensor.name, value, end - 1);
  }
  return {values.begin(), values.end()};
}

Matrix ModelReader::scaled_matrix(std::string_view stem, size_t axes) const {
  Matrix matrix{weights(std::format("{}.weight", stem), axes)};
  if (const auto scale = std::format("{}.scale", stem); has(scale)) matrix.scales = floats(scale, matrix.experts());
  const auto& folds = shared_->folds.products;
  if (const auto fold = folds.find(matrix.tensor.name); fold != folds.end()) matrix.fold = fold->second;
  return matrix;
}

std::pair<Matrix, Matrix> split_outputs(const Matrix& joined, int64_t outputs) {
  if (outputs >= joined.outputs()) {
    fail("{} has {} rows, but the rest of the model needs more than {}", joined.tensor.name, joined.outputs(), outputs);
  }
  return {view_outputs(joined, 0, outputs), view_outputs(joined, outputs, joined.outputs() - outputs)};
}

}  // namespace gallop
