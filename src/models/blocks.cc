#include "models/blocks.h"

#include <array>
#include <utility>

namespace gallop {
namespace {

constexpr int kMaxHeads = 4096;
constexpr int kMaxHeadSize = 4096;

std::array<Matrix, 3> read_query_key_value(const ModelReader& layer, const AttentionParams& params) {
  if (!layer.has("attn_qkv.weight")) return {layer.matrix("attn_q"), layer.matrix("attn_k"), layer.matrix("attn_v")};
  const auto [query, rest] =
      split_outputs(layer.matrix("attn_qkv"), params.heads * params.head_size * (params.gated ? 2 : 1));
  const auto [key, value] = split_outputs(rest, params.kv_heads * params.head_size);
  return {query, key, value};
}

}  // namespace

AttentionBlock::AttentionBlock(const ModelReader& model, const RopeScaling& scaling, AttentionStyle style)
    : common_{.gated = style.gated}, head_norms_(style.head_norms) {
  const Metadata& keys = model.keys();
  common_.heads = keys.integer("attention.head_count", 1, kMaxHeads);
  common_.head_size = keys.integer("attention.key_length", 1, kMaxHeadSize, model.width() / common_.heads);
  keys.integer("attention.value_length", common_.head_size, common_.head_size, common_.head_size);
  Rope rope = read_rope(model, scaling, common_.head_size);
  rope.adjacent_pairs = style.adjacent_pairs;
  common_.rope = std::make_shared<const Rope>(std::move(rope));
}

Value AttentionBlock::operator()(Ops& ops, const ModelReader& layer, Value x) const {
  const Input attended = attend(ops, layer, normed(layer, "attn_norm", x), params(layer));
  return ops.project_add(attended, layer.matrix("attn_output"), x);
}

AttentionParams AttentionBlock::params(const ModelReader& layer) const {
  AttentionParams params = common_;
  params.kv_heads = kv_heads(layer);
  if (head_norms_) {
    params.query_norm = layer.norm("attn_q_norm", params.head_size);
    params.key_norm = layer.norm("attn_k_norm", params.head_size);
  }
  return params;
}

Input normed(const ModelReader& reader, std::string_view norm, Value x) {
  return Ops::rms_norm(x, reader.norm(norm, x.width));
}

Input attend(Ops& ops, const ModelReader& layer, Input input, AttentionParams params) {
  const auto [to_query, to_key, to_value] = read_query_key_value(layer, params);
  const auto [query, key, value] = ops.project(std::move(input), to_query, to_key, to_value);
  return ops.attention(query, key, value, std::move(params));
}

int kv_heads(const ModelReader& layer) {
  constexpr std::string_view kKey = "attention.head_count_kv";
  const Metadata& keys = layer.keys();
  const int heads = keys.count("attention.head_count");
  if (!keys.is_array(kKey)) return keys.integer(kKey, 1, heads, heads);
  const auto counts = keys.get<std::vector<int32_t>>(kKey);
  const int index = layer.layer_index();
  if (index >= std::ssize(counts) || counts[index] < 0 || counts[index] > heads) {
    fail("{} needs a number from 0 to {} for layer {}", keys.name(kKey), heads, index);
  }
  return counts[index];
}

Value dense_block(Ops& ops, const ModelReader& layer, std::string_view norm, Value x) {
  const Input hidden = ops.swiglu(normed(layer, norm, x), layer.matrix("ffn_gate"), layer.matrix("ffn_up"));
  return ops.project_add(hidden, layer.matrix("ffn_down"), x);
}

Value experts_block(Ops& ops, const ModelReader& layer, std::string_view norm, Value x,
                    std::optional<SharedExpert> shared) {
  const bool joined = layer.has("ffn_gate_up_exps.weight");
  ExpertWeights weights{
      .router = layer.matrix("ffn_gate_inp"),
      .gate = layer.experts(joined ? "ffn_gate_up_exps" : "ffn_gate_exps"),
      .up = layer.experts(joined ? "ffn_gate_up_exps" : "ffn_up_exps"),
      .down = layer.experts("ffn_down_exps"),
      .joined_gate_up = joined,
      .shared = std::move(shared),
  };
  weights.used = layer.keys().integer("expert_used_count", 1, weights.router.outputs());
  return ops.experts_add(normed(layer, norm, x), std::move(weights), x);
}

Value logits(Ops& ops, const ModelReader& model, Value x) {
  return ops.project(normed(model, "output_norm", x), model.head()).front();
}

}  // namespace gallop
