#include <algorithm>
#include <utility>

#include "models/architectures.h"
#include "models/blocks.h"

// Qwen3.5, 3.6 and 3.8: Gated DeltaNet, with gated attention in every fourth layer.
namespace gallop::architectures {
namespace {

constexpr int kMaxSize = 4096;  // Of a head, a count of heads or a convolution.
constexpr std::string_view kKvHeads = "attention.head_count_kv";
constexpr std::string_view kFeedForwardNorm = "post_attention_norm";

bool is_recurrent(const ModelReader& layer) {
  const Metadata& keys = layer.keys();
  const int index = layer.layer_index();
  if (const auto flags = keys.find<std::vector<int32_t>>("attention.recurrent_layers")) {
    if (index >= std::ssize(*flags)) fail("{} lacks layer {}", keys.name("attention.recurrent_layers"), index);
    return (*flags)[index] != 0;
  }
  // Ollama marks these layers by their lack of a cache.
  const auto counts = keys.is_array(kKvHeads) ? keys.get<std::vector<int32_t>>(kKvHeads) : std::vector<int32_t>();
  if (std::ranges::contains(counts, 0)) return kv_heads(layer) == 0;
  return (index + 1) % keys.count("full_attention_interval", 4) != 0;
}

DeltaNetParams read_recurrence(const ModelReader& layer, float epsilon) {
  const Metadata& keys = layer.keys();
  DeltaNetParams params{
      .key_heads = keys.integer("ssm.group_count", 1, kMaxSize),
      .value_heads = keys.integer("ssm.time_step_rank", 1, kMaxSize),
      .head_size = keys.integer("ssm.state_size", 1, kMaxSize),
      .taps = keys.integer("ssm.conv_kernel", 1, kMaxSize),
      .epsilon = epsilon,
  };
  if (params.key_heads != params.value_heads && !keys.get<bool>("ssm.v_head_reordered", true)) {
    fail("{} is false, and Gallop reads only the usual order of heads", keys.name("ssm.v_head_reordered"));
  }
  const int64_t channels = (2 * params.key_heads + params.value_heads) * params.head_size;
  params.convolution = layer.floats("ssm_conv1d.weight", channels * params.taps);
  params.decay = layer.floats("ssm_a", params.value_heads);
  params.alpha_bias =
      layer.floats(layer.has("ssm_dt") ? "ssm_dt" : "ssm_dt.bias", params.value_heads);  // Ollama's name.
  return params;
}

// Two matrices that a file may store as one.
std::pair<Matrix, Matrix> read_pair(const ModelReader& layer, std::string_view joined, int64_t first_outputs,
                                    std::string_view first, std::string_view second) {
  if (layer.has(std::format("{}.weight", joined))) return split_outputs(layer.matrix(joined), first_outputs);
  return {layer.matrix(first), layer.matrix(second)};
}

Value delta_net_block(Ops& ops, const ModelReader& layer, Value x) {
  const Norm input_norm = layer.norm("attn_norm", x.width);
  DeltaNetParams recurrence = read_recurrence(layer, input_norm.epsilon);
  const Norm output_norm = layer.norm("ssm_norm", recurrence.head_size);
  const int64_t channels = std::ssize(recurrence.convolution) / recurrence.taps;
  const auto [to_mixed, to_gate] = read_pair(layer, "attn_qkv_gate", channels, "attn_qkv", "attn_gate");
  const auto [to_beta, to_alpha] = read_pair(layer, "ssm_beta_alpha", recurrence.value_heads, "ssm_beta", "ssm_alpha");

  const auto [mixed, gate, beta, alpha] =
      ops.project(Ops::rms_norm(x, input_norm), to_mixed, to_gate, to_beta, to_alpha);
  const Value recalled = ops.delta_net(mixed, alpha, beta, std::move(recurrence));
  return ops.project_add(Ops::gated_rms_norm(recalled, gate, output_norm), layer.matrix("ssm_out"), x);
}

constexpr AttentionStyle kAttentionStyle{.head_norms = true, .gated = true};

Value feed_forward_block(Ops& ops, const ModelReader& layer, Value x) {
  if (!layer.has("ffn_gate_inp.weight")) return dense_block(ops, layer, kFeedForwardNorm, x);
  SharedExpert shared{layer.matrix("ffn_gate_inp_shexp"), layer.matrix("ffn_gate_shexp"), layer.matrix("ffn_up_shexp"),
                      layer.matrix("ffn_down_shexp")};
  return experts_block(ops, layer, kFeedForwardNorm, x, std::move(shared));
}

}  // namespace

Value qwen35(Ops& ops, const ModelReader& model, const RopeScaling& rope) {
  const AttentionBlock attention_block(model, rope, kAttentionStyle);
  Value x = ops.embed(model.embedding());
  for (const ModelReader& layer : model.layers()) {
    x = is_recurrent(layer) ? delta_net_block(ops, layer, x) : attention_block(ops, layer, x);
    x = ops.end_layer(feed_forward_block(ops, layer, x));
  }
  return logits(ops, model, x);
}

Value qwen35_mtp(Ops& ops, const ModelReader& model, const RopeScaling& rope) {
  const ModelReader layer = *model.mtp_layer();
  const int width = model.width();
  const Value token = ops.embed(layer.own_table("nextn.embed_tokens").value_or(model.embedding()));
  const Value both = ops.join({Ops::rms_norm(token, layer.norm("nextn.enorm", width)),
                               Ops::rms_norm(ops.receive(width), layer.norm("nextn.hnorm", width))});
  Value x = ops.project({both}, layer.matrix("nextn.eh_proj")).front();
  x = feed_forward_block(ops, layer, AttentionBlock(model, rope, kAttentionStyle)(ops, layer, x));
  const Norm norm = layer.has("nextn.shared_head_norm.weight") ? layer.norm("nextn.shared_head_norm", width)
                                                               : model.norm("output_norm", width);
  const Value hidden = ops.join({Ops::rms_norm(x, norm)});
  return ops.project({hidden}, layer.own_table("nextn.shared_head_head").value_or(model.head())).front();
}

}  // namespace gallop::architectures
