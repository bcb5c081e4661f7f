#include "sampling/params.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <limits>
#include <ranges>

#include "base/error.h"
#include "base/text.h"

namespace gallop {
namespace {

using P = SamplingParams;

constexpr double kMany = std::numeric_limits<int>::max();
constexpr double kLarge = 1e6;
constexpr size_t kMaxStages = 32;
constexpr size_t kMaxBreakers = 256;
constexpr size_t kMaxBreakerBytes = 256;

constexpr auto kNumericParams = std::to_array<NumericParam>({
    {"temperature", &P::temperature, -kLarge, kLarge},
    {"dynatemp_range", &P::dynatemp_range, -kLarge, kLarge},
    {"dynatemp_exponent", &P::dynatemp_exponent, 0, kLarge},
    {"top_k", &P::top_k, -kMany, kMany},
    {"top_p", &P::top_p, 0, 1},
    {"min_p", &P::min_p, 0, 1},
    {"typical_p", &P::typical_p, 0, 1},
    {"top_n_sigma", &P::top_n_sigma, -kLarge, kLarge},
    {"xtc_probability", &P::xtc_probability, 0, 1},
    {"xtc_threshold", &P::xtc_threshold, 0, 1},
    {"min_keep", &P::min_keep, 0, kMany},
    {"repeat_last_n", &P::repeat_last_n, -1, kMany},
    {"repeat_penalty", &P::repeat_penalty, 1e-3, kLarge},
    {"presence_penalty", &P::presence_penalty, -kLarge, kLarge},
    {"frequency_penalty", &P::frequency_penalty, -kLarge, kLarge},
    {"dry_multiplier", &P::dry_multiplier, -kLarge, kLarge},
    {"dry_base", &P::dry_base, 0, kLarge},
    {"dry_allowed_length", &P::dry_allowed_length, 0, kMany},
    {"dry_penalty_last_n", &P::dry_penalty_last_n, -1, kMany},
    {"mirostat", &P::mirostat, 0, 2},
    {"mirostat_tau", &P::mirostat_tau, 0, kLarge},
    {"mirostat_eta", &P::mirostat_eta, 0, kLarge},
});

struct StageNames {
  Stage stage;
  char letter;
  std::string_view name;
  std::string_view alias;
};

constexpr auto kStages = std::to_array<StageNames>({
    {Stage::kPenalties, 'e', "penalties", "penalties"},
    {Stage::kDry, 'd', "dry", "dry"},
    {Stage::kTopNSigma, 's', "top_n_sigma", "top_n_sigma"},
    {Stage::kTopK, 'k', "top_k", "top_k"},
    {Stage::kTypical, 'y', "typ_p", "typ"},
    {Stage::kTypical, 'y', "typical_p", "typical"},
    {Stage::kTopP, 'p', "top_p", "nucleus"},
    {Stage::kMinP, 'm', "min_p", "min_p"},
    {Stage::kXtc, 'x', "xtc", "xtc"},
    {Stage::kTemperature, 't', "temperature", "temp"},
});

std::string without_case_or_dashes(std::string_view name) {
  std::string folded;
  for (const unsigned char c : name) {
    if (c != '_' && c != '-') folded += static_cast<char>(std::tolower(c));
  }
  return folded;
}

}  // namespace

std::span<const Stage> SamplingParams::chain() const {
  static constexpr std::array kBeforeMirostat = {Stage::kTemperature};
  return mirostat != 0 ? kBeforeMirostat : std::span<const Stage>(samplers);
}

bool SamplingParams::enables(Stage stage) const {
  switch (stage) {
    case Stage::kPenalties:
      return repeat_last_n != 0 && (repeat_penalty != 1 || presence_penalty != 0 || frequency_penalty != 0);
    case Stage::kDry:
      return dry_penalty_last_n != 0 && dry_multiplier != 0 && dry_base >= 1;
    case Stage::kTopNSigma:
      return top_n_sigma > 0;
    case Stage::kTopK:
      return top_k > 0;
    case Stage::kTypical:
      return typical_p < 1;
    case Stage::kTopP:
      return top_p < 1;
    case Stage::kMinP:
      return min_p > 0;
    case Stage::kXtc:
      return xtc_probability > 0 && xtc_threshold <= 0.5F;
    case Stage::kTemperature:
      return temperature != 1 || dynatemp_range > 0;
  }
  std::unreachable();
}

bool SamplingParams::greedy() const {
  return temperature <= 0 && dynatemp_range <= 0 && std::ranges::contains(chain(), Stage::kTemperature);
}

void SamplingParams::validate() const {
  for (const NumericParam& param : kNumericParams) {
    const double value = std::visit([&](auto member) -> double { return this->*member; }, param.member);
    if (!(value >= param.lowest && value <= param.highest)) {
      fail("{} must be between {} and {}, not {:g}", param.name, param.lowest, param.highest, value);
    }
  }
  for (const auto& [token, bias] : logit_bias) {
    if (!(bias < std::numeric_limits<float>::infinity())) fail("logit_bias of token {} may not be {}", token, bias);
  }
  if (samplers.size() > kMaxStages) fail("samplers may name at most {} stages", kMaxStages);
  if (dry_sequence_breakers.size() > kMaxBreakers ||
      std::ranges::any_of(dry_sequence_breakers, [](const auto& text) { return text.size() > kMaxBreakerBytes; })) {
    fail("dry_sequence_breakers may hold at most {} strings of {} bytes", kMaxBreakers, kMaxBreakerBytes);
  }
}

std::span<const NumericParam> numeric_params() { return kNumericParams; }

std::string_view stage_name(Stage stage) { return std::ranges::find(kStages, stage, &StageNames::stage)->name; }

Stage stage_named(std::string_view name) {
  const std::string folded = without_case_or_dashes(name);
  for (const StageNames& names : kStages) {
    if (folded == without_case_or_dashes(names.name) || folded == without_case_or_dashes(names.alias)) {
      return names.stage;
    }
  }
  fail("the sampler '{}' is not supported; the samplers are {}", name,
       join(SamplingParams().samplers | std::views::transform(stage_name), ", "));
}

std::vector<Stage> stages_lettered(std::string_view letters) {
  std::vector<Stage> stages;
  for (const char letter : letters) {
    const auto* const names = std::ranges::find(kStages, letter, &StageNames::letter);
    if (names == kStages.end()) fail("no sampler has the letter '{}'; the letters are edskypmxt", letter);
    stages.push_back(names->stage);
  }
  return stages;
}

}  // namespace gallop
