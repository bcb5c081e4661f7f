#include "models/dflash_dialect.h"

#include <algorithm>
#include <array>

#include "models/metadata.h"

namespace gallop {
namespace {

constexpr auto kDialects = std::to_array<DflashDialect>({
    {.architecture = "dflash"},
    // buun's fork, BeeLlama and ik_llama.cpp.
    {.architecture = "dflash-draft",
     .key_prefix = "dflash.",
     .taps_key = "target_layer_ids",
     .tap_shift = 1,
     .states_causality = false,
     .blend = "dflash_fc",
     .blend_norm = "dflash_hidden_norm",
     .feed_forward_norm = "post_attention_norm"},
    // Lucebox.
    {.architecture = "qwen35-dflash-draft",
     .key_prefix = "dflash.",
     .taps_key = "target_layer_ids",
     .tap_shift = 1,
     .states_causality = false,
     .blend = "dflash.fc",
     .blend_norm = "dflash.hidden_norm",
     .selector_key_prefix = "dflash2.",
     .convolution = "_conv.",
     .selector = "dflash.selector.hproj",
     .predecessors_name = "dflash.selector.pred_cb",
     .successors_name = "dflash.selector.succ_cb"},
    // PrismML's older files.
    {.architecture = "dspark",
     .key_prefix = "dspark.",
     .tap_shift = 1,
     .states_causality = false,
     .blend = "dspark.fc",
     .blend_norm = "dspark.hidden_norm",
     .markov_states = "dspark.markov_head_a",
     .markov_bias = "dspark.markov_head_b",
     .confidence = "dspark.confidence_head",
     .noise_level = "dspark.log_snr_fc"},
});

// Parts of the keys that mark drafters for other families of models.
constexpr auto kForeignKeys = std::to_array<std::string_view>(
    {".hyper_connection", ".backbone_rotary_base", ".attention.kv_lora_rank", ".attention.rope_pattern"});

}  // namespace

DrafterKind DflashDialect::kind_of(const Gguf& file) const {
  const auto has = [&](std::string_view stem) { return file.find_tensor(std::format("{}.weight", stem)) != nullptr; };
  if (has(markov_states)) return DrafterKind::kDspark;
  return has(selector) ? DrafterKind::kDflash2 : DrafterKind::kDflash;
}

const DflashDialect* find_dflash_dialect(const Gguf& file) {
  const auto* found =
      std::ranges::find(kDialects, file.find<std::string_view>("general.architecture"), &DflashDialect::architecture);
  return found != kDialects.end() ? found : nullptr;
}

void refuse_dflash_variants(const Gguf& file, const DflashDialect& dialect) {
  for (const auto& [key, value] : file.metadata()) {
    if (key.starts_with("lilicorr."))
      fail("LiliCorr drafters are not supported, and the key {} marks this as one", key);
    if (std::ranges::any_of(kForeignKeys, [&](std::string_view part) { return key.contains(part); })) {
      fail("the key {} is not supported", key);
    }
  }
  const Metadata keys(file, std::format("{}.", dialect.architecture));
  if (const auto activation = keys.get<std::string_view>("hidden_activation", "silu"); activation != "silu") {
    fail("{} is \"{}\", but Gallop knows only \"silu\"", keys.name("hidden_activation"), activation);
  }
}

}  // namespace gallop
