#include "weights/convert/parts.h"

#include <format>

#include "base/log.h"

namespace gallop::convert {
namespace {

void add_stacked_experts(const Scope& layer, int64_t width, int64_t inner, int64_t experts) {
  const Source joined = layer.take("mlp.experts.gate_up_proj", {width, 2 * inner, experts});
  const auto half = [&](int64_t which) {
    Source part = reorder_rows(joined, [=](int64_t row) { return (2 * (row / inner) + which) * inner + row % inner; });
    part.shape[1] = inner;
    return part;
  };
  layer.put("ffn_gate_exps.weight", half(0));
  layer.put("ffn_up_exps.weight", half(1));
  layer.put("ffn_down_exps.weight", layer.take("mlp.experts.down_proj", {inner, width, experts}));
}

void add_separate_experts(const Scope& layer, int64_t width, int64_t inner, int64_t experts) {
  const auto gather = [&](std::string_view role, const Shape& shape) {
    std::vector<Source> matrices;
    while (std::ssize(matrices) < experts) {
      matrices.push_back(layer.take(std::format("mlp.experts.{}.{}_proj.weight", matrices.size(), role), shape));
    }
    layer.put(std::format("ffn_{}_exps.weight", role), stack(std::move(matrices)));
  };
  gather("gate", {width, inner});
  gather("up", {width, inner});
  gather("down", {inner, width});
}

}  // namespace

void add_size_keys(Plan& plan) {
  const JsonNode& config = plan.config();
  if (config["hidden_act"].get_or<std::string>("silu") != "silu") config["hidden_act"].refuse("should be silu");
  const Sizes& sizes = plan.sizes();
  plan.set_size("block_count", sizes.layers);
  plan.set_size("context_length", config["max_position_embeddings"].size());
  plan.set_size("embedding_length", sizes.width);
  if (config["intermediate_size"]) plan.set_size("feed_forward_length", config["intermediate_size"].size());
  plan.set_size("vocab_size", sizes.vocabulary);
  plan.set_size("attention.head_count", sizes.heads);
  plan.set_size("attention.head_count_kv", sizes.kv_heads);
  plan.set_size("attention.key_length", sizes.head_size);
  plan.set_size("attention.value_length", sizes.head_size);
  plan.set("attention.layer_norm_rms_epsilon", static_cast<float>(config["rms_norm_eps"].get_or(1e-6)));
}

void add_common_keys(Plan& plan) {
  const JsonNode& config = plan.config();
  if (config["sliding_window"] && config["use_sliding_window"].get_or(true)) {
    log::warning("the sliding window of {} tokens is dropped: attention will span the whole context",
                 config["sliding_window"].get<int64_t>());
  }
  add_size_keys(plan);
}

void add_embeddings(Plan& plan) {
  const Scope model{plan};
  const Shape shape{plan.sizes().width, plan.sizes().vocabulary};
  model.copy("embed_tokens", "token_embd", shape);
  if (!plan.tied() || model.has("lm_head.weight")) model.copy("lm_head", "output", shape);
}

void add_plain_norms(Plan& plan) {
  const Shape vector{plan.sizes().width};
  Scope{plan}.copy("norm", "output_norm", vector);
  for (int64_t index = 0; index < plan.sizes().layers; ++index) {
    const Scope layer = Scope::layer(plan, index);
    layer.copy("input_layernorm", "attn_norm", vector);
    layer.copy("post_attention_layernorm", "ffn_norm", vector);
  }
}

void add_plain_frame(Plan& plan) {
  add_common_keys(plan);
  add_embeddings(plan);
  add_plain_norms(plan);
}

void add_attention(const Scope& layer, const AttentionLayout& layout) {
  const Sizes& sizes = layer.plan.sizes();
  const int64_t queries = sizes.heads * sizes.head_size;
  const int64_t keys = sizes.kv_heads * sizes.head_size;
  layer.copy("self_attn.q_proj", "attn_q", {sizes.width, layout.gated ? 2 * queries : queries}, layout.head_order);
  layer.copy("self_attn.k_proj", "attn_k", {sizes.width, keys}, layout.head_order);
  layer.copy("self_attn.v_proj", "attn_v", {sizes.width, keys});
  layer.copy("self_attn.o_proj", "attn_output", {queries, sizes.width});
  if (!layout.head_norms) return;
  layer.copy("self_attn.q_norm", "attn_q_norm", {sizes.head_size});
  layer.copy("self_attn.k_norm", "attn_k_norm", {sizes.head_size});
}

void add_dense_ffn(const Scope& layer) {
  const int64_t width = layer.plan.sizes().width;
  const int64_t inner = layer.plan.config()["intermediate_size"].size();
  layer.copy("mlp.gate_proj", "ffn_gate", {width, inner});
  layer.copy("mlp.up_proj", "ffn_up", {width, inner});
  layer.copy("mlp.down_proj", "ffn_down", {inner, width});
}

void add_experts(const Scope& layer) {
  Plan& plan = layer.plan;
  const JsonNode& config = plan.config();
  const int64_t width = plan.sizes().width;
  const int64_t inner = config["moe_intermediate_size"].size();
  const int64_t experts = config["num_experts"].otherwise(config["num_local_experts"]).size();
  plan.set_size("expert_count", experts);
  plan.set_size("expert_used_count", config["num_experts_per_tok"].size());
  plan.set_size("expert_feed_forward_length", inner);

  layer.copy("mlp.gate", "ffn_gate_inp", {width, experts});
  const auto add = layer.has("mlp.experts.gate_up_proj") ? add_stacked_experts : add_separate_experts;
  add(layer, width, inner, experts);
}

}  // namespace gallop::convert
