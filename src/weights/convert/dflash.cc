#include <format>

#include "weights/convert/architectures.h"
#include "weights/convert/parts.h"
#include "weights/convert/rope.h"

// DFlash and DFlash2 drafters, in mainline llama.cpp's dialect.
namespace gallop::convert {
namespace {

JsonNode setting(const Plan& plan, std::string_view key) {
  return plan.config()["dflash_config"][key].otherwise(plan.config()[key]);
}

int64_t index_below(const JsonNode& node, int64_t count) {
  const auto index = node.get<int64_t>();
  if (index < 0 || index >= count) node.refuse(std::format("is {}, but should be from 0 to {}", index, count - 1));
  return index;
}

// The checkpoint names the layers whose outputs are tapped, and GGUF those whose inputs are.
std::vector<int32_t> read_taps(const Plan& plan) {
  const JsonNode target_layers =
      plan.target_config()["num_hidden_layers"].otherwise(setting(plan, "num_target_layers"));
  std::vector<int32_t> taps;
  for (const JsonNode& tap : setting(plan, "target_layer_ids").items()) {
    taps.push_back(index_below(tap, target_layers.size_or(INT32_MAX)) + 1);
  }
  if (taps.empty()) setting(plan, "target_layer_ids").refuse("is missing");
  return taps;
}

void add_masks(Plan& plan) {
  const JsonNode& config = plan.config();
  if (const JsonNode causal = config["is_causal"].otherwise(setting(plan, "causal"))) {
    plan.set("attention.causal", causal.get<bool>());
  }
  const bool all_slide = setting(plan, "use_swa").get_or(false);
  const JsonNode window = setting(plan, "swa_window_size").otherwise(config["sliding_window"]);
  if (!window || !(all_slide || config["use_sliding_window"].get_or(false))) return;
  std::vector<bool> sliding(plan.sizes().layers, true);
  if (!all_slide) {
    const auto kinds = config["layer_types"].items();
    if (kinds.size() != sliding.size()) config["layer_types"].refuse("should have an entry for each layer");
    for (size_t i = 0; i < kinds.size(); ++i) sliding[i] = kinds[i].get<std::string>() == "sliding_attention";
  }
  plan.set_size("attention.sliding_window", window.size());
  plan.set("attention.sliding_window_pattern", sliding);
}

void add_scales(Plan& plan) {
  for (const auto& [name, key] : {std::pair{"input_embedding_scale", "embedding_scale"},
                                  {"attention_value_scale", "attention.value_scale"},
                                  {"output_multiplier", "logit_scale"},
                                  {"final_logit_softcapping", "final_logit_softcapping"}}) {
    if (const double value = setting(plan, name).get_or(0.0); value > 0) plan.set(key, static_cast<float>(value));
  }
}

void add_positions(Plan& plan) {
  const JsonNode half_split = plan.config()["rope_is_neox_style"];
  if (!half_split.get_or(true)) half_split.refuse("should be true");
  add_partial_rope(plan, /*usual_share=*/1);
  // llama.cpp gives a drafter the positions of its target, which may have several axes.
  if (rope_setting(plan.target_config(), "mrope_section")) {
    plan.set("rope.dimension_sections",
             std::vector<int32_t>{static_cast<int32_t>(plan.sizes().head_size / 2), 0, 0, 0});
  }
}

void require_same_width(const Plan& plan) {
  const JsonNode width = plan.target_config()["hidden_size"];
  if (width && width.size() != plan.sizes().width) {
    width.refuse(std::format("is {} in the target, but {} in the drafter", width.size(), plan.sizes().width));
  }
}

// A size that has the same name in GGUF.
int64_t copy_size(Plan& plan, std::string_view key) {
  plan.set_size(key, setting(plan, key).size());
  return setting(plan, key).size();
}

void add_convolutions(Plan& plan) {
  const int64_t width = plan.sizes().width;
  const int64_t taps = copy_size(plan, "conv_kernel_size");
  const int64_t group = copy_size(plan, "conv_group_size");
  if (width % group != 0) setting(plan, "conv_group_size").refuse("should divide hidden_size");
  for (int64_t index = 0; index < plan.sizes().layers; ++index) {
    const Scope layer = Scope::layer(plan, index);
    for (const auto& [from, to] : {std::pair{"attention_conv.", "attn_conv_"}, {"mlp_conv.", "ffn_conv_"}}) {
      const Scope convolution{plan, layer.from + from, layer.to + to};
      convolution.put("base", convolution.take("base_kernel", {width, taps, 2}));
      convolution.copy("kernel_projection", "proj", {width, 2 * taps * (width / group)});
    }
  }
}

void add_selector(Plan& plan) {
  const int64_t rank = copy_size(plan, "selector_rank");
  copy_size(plan, "selector_top_k");
  const Scope selector{plan, "candidate_selector.", "selector_"};
  selector.copy("hidden_projection", "hidden", {plan.sizes().width, rank});
  for (const std::string_view role : {"predecessor", "successor"}) {
    // Published checkpoints leave out the suffix that `transformers` saves.
    std::string name = std::format("{}_codebook", role);
    if (!selector.has(name)) name += ".weight";
    selector.put(std::format("{}.weight", role), selector.take(name, {rank, plan.sizes().vocabulary}));
  }
}

}  // namespace

void describe_dflash(Plan& plan) {
  const Sizes& sizes = plan.sizes();
  const Scope model{plan};
  require_same_width(plan);
  add_size_keys(plan);
  add_plain_norms(plan);
  for (int64_t index = 0; index < sizes.layers; ++index) {
    add_attention(Scope::layer(plan, index), {.head_norms = true});
    add_dense_ffn(Scope::layer(plan, index));
  }
  if (model.has("embed_tokens.weight")) model.copy("embed_tokens", "token_embd", {sizes.width, sizes.vocabulary});
  if (model.has("lm_head.weight")) model.copy("lm_head", "output", {sizes.width, sizes.vocabulary});

  const std::vector<int32_t> taps = read_taps(plan);
  plan.set("target_layers", taps);
  model.copy("fc", "fc", {std::ssize(taps) * sizes.width, sizes.width});
  model.copy("hidden_norm", "enc.output_norm", {sizes.width});
  plan.set_size("block_size", setting(plan, "block_size").size_or(16));
  plan.set_token("mask", index_below(setting(plan, "mask_token_id"), sizes.vocabulary));
  add_masks(plan);
  add_scales(plan);
  add_positions(plan);
  if (setting(plan, "conv_kernel_size")) {
    add_convolutions(plan);
    add_selector(plan);
  }
}

}  // namespace gallop::convert
