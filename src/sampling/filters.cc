#include "sampling/filters.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "sampling/noise.h"

namespace gallop {
namespace {

using Candidates = std::span<Candidate>;

float max_logit(Candidates candidates) { return std::ranges::max(candidates, {}, &Candidate::logit).logit; }

// The probabilities that the candidates have among themselves.
class Softmax {
 public:
  explicit Softmax(Candidates candidates) : max_(max_logit(candidates)) {
    double sum = 0;
    for (const Candidate& candidate : candidates) sum += std::exp(candidate.logit - max_);
    log_sum_ = static_cast<float>(std::log(sum));
  }

  float log_p(const Candidate& candidate) const { return candidate.logit - max_ - log_sum_; }
  float p(const Candidate& candidate) const { return std::exp(log_p(candidate)); }
  float logit_at(double probability) const { return static_cast<float>(std::log(probability)) + log_sum_ + max_; }

  double entropy(Candidates candidates) const {
    double sum = 0;
    for (const Candidate& candidate : candidates) sum -= p(candidate) * log_p(candidate);
    return sum;
  }

 private:
  float max_;
  float log_sum_;
};

Candidates top_k(Candidates candidates, size_t k) {
  if (k >= candidates.size()) return candidates;
  std::ranges::nth_element(candidates, candidates.begin() + k, ranks_before);
  return candidates.first(k);
}

// Those that reach `floor`, or the best `min_keep` if too few do.
Candidates at_least(Candidates candidates, float floor, size_t min_keep) {
  const auto dropped = std::ranges::partition(candidates, [&](const Candidate& c) { return c.logit >= floor; });
  const size_t kept = candidates.size() - dropped.size();
  return kept >= min_keep ? candidates.first(kept) : top_k(candidates, min_keep);
}

// The shortest prefix, of `min_keep` or more, whose probability reaches `mass`.
Candidates prefix_holding(Candidates candidates, const Softmax& softmax, float mass, size_t min_keep) {
  size_t kept = 0;
  for (double sum = 0; kept < candidates.size() && (sum < mass || kept < min_keep); ++kept) {
    sum += softmax.p(candidates[kept]);
  }
  return candidates.first(kept);
}

Candidates top_p(Candidates candidates, float mass, size_t min_keep) {
  const Softmax softmax(candidates);
  // All that lie under this floor add up to less than 1 - mass. Dropping them first spares sorting a whole vocabulary.
  candidates = at_least(candidates, softmax.logit_at((1.0 - mass) / candidates.size()), min_keep);
  std::ranges::sort(candidates, ranks_before);
  return prefix_holding(candidates, softmax, mass, min_keep);
}

// Prefers the tokens whose surprise is closest to the expected one (Meister et al., "Locally Typical Sampling").
Candidates typical(Candidates candidates, float mass, size_t min_keep) {
  const Softmax softmax(candidates);
  const double entropy = softmax.entropy(candidates);
  std::ranges::sort(candidates, {},
                    [&](const Candidate& c) { return std::pair(std::abs(softmax.log_p(c) + entropy), c.token); });
  return prefix_holding(candidates, softmax, mass, min_keep);
}

Candidates top_n_sigma(Candidates candidates, float n) {
  double mean = 0;
  for (const Candidate& candidate : candidates) mean += candidate.logit;
  mean /= candidates.size();
  double squares = 0;
  for (const Candidate& candidate : candidates) squares += (candidate.logit - mean) * (candidate.logit - mean);
  return at_least(candidates, max_logit(candidates) - n * std::sqrt(squares / candidates.size()), 1);
}

// Of the tokens whose probability reaches the threshold, leaves only the least likely.
Candidates exclude_top_choices(Candidates candidates, float threshold, size_t min_keep) {
  const Softmax softmax(candidates);
  const auto likely = std::ranges::partition(candidates, [&](const Candidate& c) { return softmax.p(c) < threshold; });
  const size_t kept = candidates.size() - likely.size() + 1;
  if (likely.empty() || kept < min_keep) return candidates;
  std::iter_swap(likely.begin(), std::ranges::max_element(likely, ranks_before));
  return candidates.first(kept);
}

float temperature_for(Candidates candidates, const SamplingParams& params) {
  if (params.dynatemp_range <= 0 || candidates.size() == 1) return params.temperature;
  const double coldest = std::max(0.0F, params.temperature - params.dynatemp_range);
  const double hottest = params.temperature + params.dynatemp_range;
  const double evenness = std::min(1.0, Softmax(candidates).entropy(candidates) / std::log(candidates.size()));
  return static_cast<float>(coldest + (hottest - coldest) * std::pow(evenness, params.dynatemp_exponent));
}

Candidates scale(Candidates candidates, float temperature) {
  if (temperature <= 0) return top_k(candidates, 1);
  // The best stays at 0, where a float still resolves the noise, however low the temperature.
  const float max = max_logit(candidates);
  for (Candidate& c : candidates) c.logit = std::max((c.logit - max) / temperature, -kLogitLimit);
  return candidates;
}

// The exponent of Zipf's law that fits the best candidates, by least squares.
double zipf_exponent(Candidates candidates) {
  constexpr size_t kFitted = 100;
  const Candidates best = top_k(candidates, kFitted);
  std::ranges::sort(best, ranks_before);
  double products = 0, squares = 0;
  for (size_t rank = 1; rank < best.size(); ++rank) {
    const double step = std::log1p(1.0 / rank);
    products += step * (best[rank - 1].logit - best[rank].logit);
    squares += step * step;
  }
  return products / squares;
}

}  // namespace

Candidates apply_filter(Stage stage, Candidates candidates, const SamplingParams& params, int reply_index) {
  if (!params.enables(stage)) return candidates;
  const size_t min_keep = std::max(params.min_keep, 1);
  switch (stage) {
    case Stage::kPenalties:
    case Stage::kDry:
      return candidates;
    case Stage::kTopNSigma:
      return top_n_sigma(candidates, params.top_n_sigma);
    case Stage::kTopK:
      return top_k(candidates, params.top_k);
    case Stage::kTypical:
      return typical(candidates, params.typical_p, min_keep);
    case Stage::kTopP:
      return top_p(candidates, params.top_p, min_keep);
    case Stage::kMinP:
      return at_least(candidates, max_logit(candidates) + std::log(params.min_p), min_keep);
    case Stage::kXtc:
      if (xtc_draw(params.seed, reply_index) > params.xtc_probability) return candidates;
      return exclude_top_choices(candidates, params.xtc_threshold, min_keep);
    case Stage::kTemperature:
      return scale(candidates, temperature_for(candidates, params));
  }
  std::unreachable();
}

Mirostat::Mirostat(const SamplingParams& params, size_t vocabulary_size)
    : version_(params.mirostat),
      target_(params.mirostat_tau),
      rate_(params.mirostat_eta),
      vocabulary_size_(static_cast<double>(vocabulary_size)),
      most_surprise_(2 * target_) {}

Candidates Mirostat::filter(Candidates candidates) const {
  if (version_ == 2) return at_least(candidates, Softmax(candidates).logit_at(std::exp2(-most_surprise_)), 1);
  const double exponent = zipf_exponent(candidates);
  const double excess = exponent - 1;
  const double k =
      std::pow(excess * std::exp2(most_surprise_) / (1 - std::pow(vocabulary_size_, -excess)), 1 / exponent);
  // Not a number, too, where the candidates are alike.
  return k < static_cast<double>(candidates.size()) ? top_k(candidates, std::max(k, 1.0)) : candidates;
}

void Mirostat::observe(Candidates candidates, Token chosen) {
  const double log_p = Softmax(candidates).log_p(*std::ranges::find(candidates, chosen, &Candidate::token));
  most_surprise_ += rate_ * (target_ + log_p / std::numbers::ln2);
}

}  // namespace gallop
