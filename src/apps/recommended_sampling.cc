#include "apps/recommended_sampling.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "apps/flag_values.h"
#include "base/log.h"
#include "base/text.h"

namespace gallop {
namespace {

struct Recommendation {
  std::string_view key;
  decltype(NumericParam::member) member;
};

constexpr auto kRecommendations = std::to_array<Recommendation>({
    {"temp", &SamplingParams::temperature},
    {"top_k", &SamplingParams::top_k},
    {"top_p", &SamplingParams::top_p},
    {"min_p", &SamplingParams::min_p},
    {"xtc_probability", &SamplingParams::xtc_probability},
    {"xtc_threshold", &SamplingParams::xtc_threshold},
    {"penalty_last_n", &SamplingParams::repeat_last_n},
    {"penalty_repeat", &SamplingParams::repeat_penalty},
    {"mirostat", &SamplingParams::mirostat},
    {"mirostat_tau", &SamplingParams::mirostat_tau},
    {"mirostat_eta", &SamplingParams::mirostat_eta},
});

// These return the value, as text.
std::string read_recommended(const Gguf& model, const std::string& key, float& target) {
  return std::format("{}", target = static_cast<float>(model.get<double>(key)));
}

std::string read_recommended(const Gguf& model, const std::string& key, int& target) {
  return std::format("{}",
                     target = static_cast<int>(std::clamp<int64_t>(model.get<int64_t>(key), INT32_MIN, INT32_MAX)));
}

std::string read_recommended(const Gguf& model, const std::string& key, std::vector<Stage>& target) {
  const auto names = model.get<std::string_view>(key);
  target = split(names, ';') | std::views::transform(stage_named) | std::ranges::to<std::vector>();
  return std::string(names);
}

}  // namespace

void adopt_recommended_sampling(const Gguf& model, const FlaggedSampling& flagged, SamplingParams& params) {
  std::vector<std::string> taken;
  const auto adopt = [&](std::string_view name, auto member) {
    const std::string key = std::format("general.sampling.{}", name);
    if (!model.metadata().contains(key)) return;
    // Bad advice is no reason to refuse a model.
    try {
      SamplingParams changed = params;
      const std::string value = read_recommended(model, key, changed.*member);
      changed.validate();
      params = changed;
      taken.push_back(std::format("{} {}", name, value));
    } catch (const Error& error) {
      log::warning("the model's {} is left aside: {}", key, error.what());
    }
  };
  for (const auto& [name, member] : kRecommendations) {
    if (!std::ranges::contains(flagged.numbers, member)) std::visit([&](auto number) { adopt(name, number); }, member);
  }
  if (!flagged.chain) adopt("sequence", &SamplingParams::samplers);
  if (!taken.empty()) log::info("sampling as the model recommends, unless a request differs: {}", join(taken, ", "));
}

}  // namespace gallop
