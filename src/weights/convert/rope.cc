#include "weights/convert/rope.h"

#include <cmath>
#include <format>
#include <numbers>

namespace gallop::convert {
namespace {

// People add `rope_scaling` by hand to a config that has `rope_parameters`, and it wins in `transformers` too.
JsonNode scaling_of(const JsonNode& config) { return config["rope_scaling"].otherwise(config["rope_parameters"]); }

float positive(const JsonNode& setting) {
  const auto value = static_cast<float>(setting.get<double>());
  if (!std::isnormal(value) || value < 0) setting.refuse("should be a positive number");
  return value;
}

int64_t original_context(const JsonNode& config) {
  return rope_setting(config, "original_max_position_embeddings").otherwise(config["max_position_embeddings"]).size();
}

// Slow pairs are divided by the factor, fast ones are left alone, and those between are blended.
std::vector<float> llama3_divisors(const JsonNode& config, double base, int64_t dimensions) {
  const JsonNode scaling = scaling_of(config);
  const double factor = positive(scaling["factor"]);
  const double slow = positive(scaling["low_freq_factor"]);
  const double fast = positive(scaling["high_freq_factor"]);
  const double context = original_context(config);
  std::vector<float> divisors;
  for (int64_t pair = 0; pair < dimensions / 2; ++pair) {
    const double turns = context * std::pow(base, -2.0 * pair / dimensions) / (2 * std::numbers::pi);
    const double kept = turns >= fast ? 1 : turns <= slow ? 0 : (turns - slow) / (fast - slow);
    divisors.push_back(1 / std::lerp(1 / factor, 1.0, kept));
  }
  return divisors;
}

void add_yarn_details(Plan& plan) {
  const JsonNode scaling = scaling_of(plan.config());
  plan.set_size("rope.scaling.original_context_length", original_context(plan.config()));
  if (scaling["mscale"] && scaling["mscale_all_dim"]) scaling["mscale_all_dim"].refuse("is not supported");
  if (scaling["truncate"]) plan.set("rope.scaling.yarn_truncate", scaling["truncate"].get<bool>());
  if (scaling["attention_factor"]) plan.set("rope.scaling.yarn_attn_factor", positive(scaling["attention_factor"]));
  if (scaling["beta_fast"]) plan.set("rope.scaling.yarn_beta_fast", positive(scaling["beta_fast"]));
  if (scaling["beta_slow"]) plan.set("rope.scaling.yarn_beta_slow", positive(scaling["beta_slow"]));
}

}  // namespace

JsonNode rope_setting(const JsonNode& config, std::string_view key) {
  return config["rope_scaling"][key].otherwise(config["rope_parameters"][key]).otherwise(config[key]);
}

void add_rope(Plan& plan, int64_t dimensions) {
  const JsonNode theta = rope_setting(plan.config(), "rope_theta");
  const float base = theta ? positive(theta) : 10000;
  plan.set("rope.freq_base", base);
  plan.set_size("rope.dimension_count", dimensions);

  const JsonNode scaling = scaling_of(plan.config());
  const JsonNode type = scaling["rope_type"].otherwise(scaling["type"]);
  const auto kind = type.get_or<std::string>("default");
  if (kind == "llama3") {
    plan.put("rope_freqs.weight", constant(llama3_divisors(plan.config(), base, dimensions)));
  } else if (kind == "linear" || kind == "yarn") {
    plan.set("rope.scaling.type", kind);
    plan.set("rope.scaling.factor", positive(scaling["factor"]));
    if (kind == "yarn") add_yarn_details(plan);
  } else if (kind != "default") {
    type.refuse(std::format("is {}, but should be default, linear, llama3 or yarn", kind));
  }
}

void add_partial_rope(Plan& plan, double usual_share) {
  const JsonNode share = rope_setting(plan.config(), "partial_rotary_factor");
  const double dimensions = plan.sizes().head_size * share.get_or(usual_share);
  if (dimensions < 2 || dimensions > plan.sizes().head_size) share.refuse("should be above 0 and at most 1");
  add_rope(plan, static_cast<int64_t>(dimensions));
}

}  // namespace gallop::convert
