#include <cmath>
#include <format>

#include "weights/convert/architectures.h"
#include "weights/convert/parts.h"
#include "weights/convert/rope.h"

namespace gallop::convert {
namespace {

using AddFfn = void (*)(const Scope&);

struct DeltaNet {
  int64_t key_heads;
  int64_t value_heads;
  int64_t head_size;
  int64_t taps;

  int64_t values() const { return value_heads * head_size; }

  // The checkpoint keeps the value heads of a key head together; GGUF cycles through the key heads. A head spans
  // `span` indices, and the first starts at `start`.
  Order head_order(int64_t span, int64_t start = 0) const {
    return [*this, span, start](int64_t index) {
      if (index < start) return index;
      const int64_t head = (index - start) / span;
      return start + (head % key_heads * (value_heads / key_heads) + head / key_heads) * span + (index - start) % span;
    };
  }
};

DeltaNet read_delta_net(const JsonNode& config) {
  const DeltaNet net{.key_heads = config["linear_num_key_heads"].size(),
                     .value_heads = config["linear_num_value_heads"].size(),
                     .head_size = config["linear_key_head_dim"].size(),
                     .taps = config["linear_conv_kernel_dim"].size()};
  const JsonNode value_size = config["linear_value_head_dim"];
  if (value_size.size() != net.head_size) value_size.refuse("should equal linear_key_head_dim");
  if (net.value_heads % net.key_heads != 0) {
    config["linear_num_value_heads"].refuse("should be a multiple of linear_num_key_heads");
  }
  return net;
}

// The checkpoint's norms multiply by 1 + w, and GGUF's by w.
void add_offset_norm(const Scope& scope, const std::string& name, const std::string& new_name, int64_t width) {
  scope.put(new_name + ".weight", map_values(scope.take(name + ".weight", {width}), [](float w) { return w + 1; }));
}

void add_delta_net(const Scope& layer, const DeltaNet& net) {
  const int64_t width = layer.plan.sizes().width;
  const int64_t queries_and_keys = 2 * net.key_heads * net.head_size;
  const int64_t channels = queries_and_keys + net.values();
  const Order by_head = net.head_order(1);
  const Order by_value = net.head_order(net.head_size);
  const Order by_channel = net.head_order(net.head_size, queries_and_keys);

  const Scope mixer{layer.plan, layer.from + "linear_attn.", layer.to};
  mixer.copy("in_proj_qkv", "attn_qkv", {width, channels}, by_channel);
  mixer.copy("in_proj_z", "attn_gate", {width, net.values()}, by_value);
  mixer.copy("in_proj_a", "ssm_alpha", {width, net.value_heads}, by_head);
  mixer.copy("in_proj_b", "ssm_beta", {width, net.value_heads}, by_head);
  mixer.copy("conv1d", "ssm_conv1d", {net.taps, channels}, by_channel);
  const Source decay = map_values(mixer.take("A_log", {net.value_heads}), [](float a) { return -std::exp(a); });
  mixer.put("ssm_a", reorder_columns(decay, by_head));
  mixer.put("ssm_dt.bias", reorder_columns(mixer.take("dt_bias", {net.value_heads}), by_head));
  mixer.copy("norm", "ssm_norm", {net.head_size});  // The one norm with no offset.
  mixer.put("ssm_out.weight", reorder_columns(mixer.take("out_proj.weight", {net.values(), width}), by_value));
}

void add_gated_attention(const Scope& layer) {
  add_attention(layer, {.gated = true});
  add_offset_norm(layer, "self_attn.q_norm", "attn_q_norm", layer.plan.sizes().head_size);
  add_offset_norm(layer, "self_attn.k_norm", "attn_k_norm", layer.plan.sizes().head_size);
}

void add_norms_and_ffn(const Scope& layer, AddFfn add_ffn) {
  add_offset_norm(layer, "input_layernorm", "attn_norm", layer.plan.sizes().width);
  add_offset_norm(layer, "post_attention_layernorm", "post_attention_norm", layer.plan.sizes().width);
  add_ffn(layer);
}

void add_routed_and_shared_experts(const Scope& layer) {
  const int64_t width = layer.plan.sizes().width;
  const int64_t inner = layer.plan.config()["shared_expert_intermediate_size"].size();
  layer.plan.set_size("expert_shared_feed_forward_length", inner);
  add_experts(layer);
  layer.copy("mlp.shared_expert.gate_proj", "ffn_gate_shexp", {width, inner});
  layer.copy("mlp.shared_expert.up_proj", "ffn_up_shexp", {width, inner});
  layer.copy("mlp.shared_expert.down_proj", "ffn_down_shexp", {inner, width});
  layer.copy("mlp.shared_expert_gate", "ffn_gate_inp_shexp", {width});
}

// The multi-token prediction head becomes one more block.
void add_mtp_block(Plan& plan, AddFfn add_ffn) {
  const int64_t width = plan.sizes().width;
  const Scope layer{plan, "mtp.layers.0.", std::format("blk.{}.", plan.sizes().layers)};
  add_gated_attention(layer);
  add_norms_and_ffn(layer, add_ffn);
  const Scope head{plan, "mtp.", layer.to + "nextn."};
  head.copy("fc", "eh_proj", {2 * width, width});
  add_offset_norm(head, "pre_fc_norm_embedding", "enorm", width);
  add_offset_norm(head, "pre_fc_norm_hidden", "hnorm", width);
  add_offset_norm(head, "norm", "shared_head_norm", width);
  plan.set_size("block_count", plan.sizes().layers + 1);
  plan.set_size("nextn_predict_layers", 1);
}

void add_sectioned_rope(Plan& plan) {
  add_partial_rope(plan, /*usual_share=*/0.25);
  std::vector<int32_t> sections;
  for (const JsonNode& pairs : rope_setting(plan.config(), "mrope_section").items()) {
    sections.push_back(pairs.get<int64_t>());
  }
  if (sections.empty()) sections = {11, 11, 10};
  sections.resize(4);
  plan.set("rope.dimension_sections", sections);
}

void describe(Plan& plan, AddFfn add_ffn) {
  const DeltaNet net = read_delta_net(plan.config());
  add_common_keys(plan);
  plan.set_size("ssm.conv_kernel", net.taps);
  plan.set_size("ssm.state_size", net.head_size);
  plan.set_size("ssm.group_count", net.key_heads);
  plan.set_size("ssm.time_step_rank", net.value_heads);
  plan.set_size("ssm.inner_size", net.values());
  plan.set_size("full_attention_interval", plan.config()["full_attention_interval"].size_or(4));

  add_embeddings(plan);
  add_offset_norm({plan}, "norm", "output_norm", plan.sizes().width);
  std::vector<bool> recurrent;
  for (int64_t index = 0; index < plan.sizes().layers; ++index) {
    const Scope layer = Scope::layer(plan, index);
    recurrent.push_back(layer.has("linear_attn.A_log"));
    recurrent.back() ? add_delta_net(layer, net) : add_gated_attention(layer);
    add_norms_and_ffn(layer, add_ffn);
  }
  // Fine-tuning drops the head but leaves it in the config, so the tensors decide.
  if (plan.has("mtp.fc.weight")) {
    add_mtp_block(plan, add_ffn);
    recurrent.push_back(false);
  }
  plan.set("attention.recurrent_layers", recurrent);
  add_sectioned_rope(plan);
}

}  // namespace

void describe_qwen35(Plan& plan) { describe(plan, add_dense_ffn); }

void describe_qwen35_moe(Plan& plan) { describe(plan, add_routed_and_shared_experts); }

}  // namespace gallop::convert
