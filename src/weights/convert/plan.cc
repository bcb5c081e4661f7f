#include "weights/convert/plan.h"

#include <format>

#include "base/error.h"

namespace gallop::convert {
namespace {

JsonNode text_part(const JsonNode& config) { return config["text_config"].otherwise(config); }

Sizes read_sizes(const JsonNode& config) {
  const int64_t width = config["hidden_size"].size();
  const int64_t heads = config["num_attention_heads"].size();
  return {.layers = config["num_hidden_layers"].size(),
          .width = width,
          .heads = heads,
          .kv_heads = config["num_key_value_heads"].size_or(heads),
          .head_size = config["head_dim"].size_or(width / heads),
          .vocabulary = config["vocab_size"].size()};
}

std::string unwrapped(std::string_view name) {
  for (const std::string_view wrapper : {"language_model.", "model.", "language_model."}) {
    if (name.starts_with(wrapper)) name.remove_prefix(wrapper.size());
  }
  return std::string(name);
}

// The vision tower belongs in a file of its own, and old checkpoints store a table that follows from the config.
bool is_left_out(std::string_view name) { return name.starts_with("visual.") || name.ends_with("rotary_emb.inv_freq"); }

Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

}  // namespace

Plan::Plan(std::string_view architecture, const JsonNode& config, const JsonNode& target_config,
           const Safetensors& checkpoint, GgufWriter& writer)
    : architecture_(architecture),
      config_(text_part(config)),
      target_config_(text_part(target_config)),
      sizes_(read_sizes(config_)),
      tied_(config["tie_word_embeddings"].get_or(true) || config_["tie_word_embeddings"].get_or(false)),
      writer_(writer) {
  for (const auto& [name, tensor] : checkpoint.tensors()) {
    if (!is_left_out(unwrapped(name))) untaken_.emplace(unwrapped(name), &tensor);
  }
}

void Plan::set(std::string_view key, GgufWriter::Value value) {
  writer_.set(std::format("{}.{}", architecture_, key), std::move(value));
}

void Plan::set_token(std::string_view role, int64_t id) {
  writer_.set(std::format("tokenizer.ggml.{}_token_id", role), static_cast<uint32_t>(id));
}

Source Plan::take(const std::string& name, const Shape& shape) {
  const auto entry = untaken_.extract(name);
  if (!entry) fail("the checkpoint lacks the tensor {}", name);
  const Tensor& tensor = *entry.mapped();
  if (squeezed(tensor.shape) != squeezed(shape)) {
    fail("tensor {} has the shape {}, but config.json implies {} (fastest axis first)", tensor.name,
         format_shape(tensor.shape), format_shape(shape));
  }
  Source source = stored(tensor);
  source.shape = shape;
  return source;
}

void Plan::put(const std::string& name, Source source) {
  tensors_.push_back({.name = name, .type = TensorType::kF32, .shape = source.shape});
  sources_.emplace(name, std::move(source));
}

std::vector<Tensor> Plan::finish() const {
  if (!untaken_.empty()) {
    fail("the tensor {} has no place in a {} model of this configuration", untaken_.begin()->second->name,
         architecture_);
  }
  return tensors_;
}

Scope Scope::layer(Plan& plan, int64_t index) {
  return {plan, std::format("layers.{}.", index), std::format("blk.{}.", index)};
}

void Scope::copy(const std::string& name, const std::string& new_name, const Shape& shape, const Order& order) const {
  Source weight = take(name + ".weight", shape);
  put(new_name + ".weight", order ? reorder_rows(std::move(weight), order) : std::move(weight));
  if (!has(name + ".bias")) return;
  Source bias = take(name + ".bias", {shape.back()});
  put(new_name + ".bias", order ? reorder_columns(std::move(bias), order) : std::move(bias));
}

}  // namespace gallop::convert
