#include "models/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace gallop {
namespace {

double checked_override(std::string_view what, double value) {
  if (!std::isfinite(value) || value <= 0) fail("the RoPE {} is {}, but must be a positive number", what, value);
  return value;
}

double stored_factor(const Metadata& keys) {
  for (const std::string_view key : {"rope.scaling.factor", "rope.scale_linear"}) {
    if (keys.get<double>(key, 0) != 0) return keys.positive(key);  // Zero stands for no scaling.
  }
  return 1;
}

// YaRN leaves the pairs alone that turn often within the original context, stretches those that turn rarely, and
// blends between the two. This is how much of the stretch each pair gets.
std::vector<double> yarn_shares(const Metadata& keys, const RopeScaling& scaling, int size) {
  const auto pair_that_turns = [&](double times) {
    return size * std::log(scaling.original_context / (2 * std::numbers::pi * times)) /
           (2 * std::log(scaling.frequency_base));
  };
  const double low = std::max(0.0, std::floor(pair_that_turns(keys.positive("rope.scaling.yarn_beta_fast", 32))));
  const double high = std::min(size - 1.0, std::ceil(pair_that_turns(keys.positive("rope.scaling.yarn_beta_slow", 1))));
  std::vector<double> shares(size / 2);
  for (int pair = 0; pair < size / 2; ++pair) {
    shares[pair] = std::clamp((pair - low) / std::max(high - low, 1e-3), 0.0, 1.0);
  }
  return shares;
}

double magnitude(const Metadata& keys, const RopeScaling& scaling) {
  const double stored = keys.positive("rope.scaling.attn_factor", 1);
  if (scaling.kind != RopeScaling::Kind::kYarn) return stored;
  return stored * keys.positive("rope.scaling.yarn_attn_factor", 1 + 0.1 * std::log(std::max(scaling.factor, 1.0)));
}

// Sections that do not cover the pairs make no difference to text, so such a model only loses its images.
std::array<int, 3> read_sections(const Metadata& keys, int pairs) {
  std::vector stored = keys.get<std::vector<int32_t>>("rope.dimension_sections", std::vector<int32_t>());
  stored.resize(3);
  if (std::ranges::min(stored) < 0 || int64_t{stored[0]} + stored[1] + stored[2] != pairs) return {};
  return {stored[0], stored[1], stored[2]};
}

}  // namespace

RopeScaling::RopeScaling(const Metadata& keys, const RopeOverrides& overrides, std::optional<int> default_context)
    : frequency_base(checked_override("frequency base",
                                      overrides.frequency_base.value_or(keys.positive("rope.freq_base", 10000)))),
      context(keys.count("context_length", default_context)) {
  original_context = static_cast<int>(checked_override(
      "original context",
      overrides.original_context.value_or(keys.count("rope.scaling.original_context_length", context))));
  const std::string name =
      overrides.scaling.value_or(std::string(keys.get<std::string_view>("rope.scaling.type", "linear")));
  if (name == "none") return;
  if (name != "linear" && name != "yarn") {
    fail("{} is \"{}\", but must be none, linear or yarn",
         overrides.scaling ? "the RoPE scaling" : keys.name("rope.scaling.type"), name);
  }
  kind = name == "yarn" ? Kind::kYarn : Kind::kLinear;
  if (kind == Kind::kYarn && frequency_base <= 1) fail("YaRN needs {} to be above 1", keys.name("rope.freq_base"));
  factor = checked_override("scaling factor", overrides.factor.value_or(stored_factor(keys)));
  // A file's own length already counts its own factor.
  if (overrides.factor) {
    context = static_cast<int>(std::clamp<double>(factor * original_context, context, Metadata::kMaxCount));
  }
}

Rope read_rope(const ModelReader& model, const RopeScaling& scaling, int head_size) {
  const Metadata& keys = model.keys();
  const int size = keys.integer("rope.dimension_count", 2, head_size, head_size);
  if (size % 2 != 0) fail("{} is {}, but must be even", keys.name("rope.dimension_count"), size);
  const int pairs = size / 2;
  const auto shares =
      scaling.kind == RopeScaling::Kind::kYarn ? yarn_shares(keys, scaling, size) : std::vector<double>(pairs, 1);
  // Llama 3's scaling is stored ready made.
  const auto divisors =
      model.has("rope_freqs.weight") ? model.floats("rope_freqs.weight", pairs) : std::vector<float>(pairs, 1);

  Rope rope{.magnitude = static_cast<float>(magnitude(keys, scaling)),
            .sections = read_sections(keys, pairs),
            .interleaved = true};
  for (int pair = 0; pair < pairs; ++pair) {
    if (!(divisors[pair] > 0)) fail("rope_freqs.weight holds {}, but needs positive numbers", divisors[pair]);
    const double stretch = 1 - shares[pair] + shares[pair] / scaling.factor;
    const double frequency = std::pow(scaling.frequency_base, -2.0 * pair / size) * stretch / divisors[pair];
    rope.frequencies.push_back(static_cast<float>(frequency));
  }
  return rope;
}

}  // namespace gallop
