#include "sampling/sampler.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <random>

#include "base/error.h"
#include "kernels/select.h"
#include "sampling/filters.h"
#include "sampling/noise.h"

namespace gallop {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

const Tokenizer& gpt2() {
  static const Tokenizer tokenizer(Gguf(GALLOP_ROOT "/.cache/llama.cpp/models/ggml-vocab-gpt-2.gguf"));
  return tokenizer;
}

Token token_of(std::string_view text) { return gpt2().encode(text).at(0); }

std::vector<Candidate> with_probabilities(const std::vector<float>& probabilities) {
  std::vector<Candidate> candidates;
  candidates.reserve(probabilities.size());
  for (const float p : probabilities) candidates.push_back({static_cast<Token>(candidates.size()), std::log(p) + 3});
  return candidates;
}

// Logits for the whole vocabulary, in which only the given tokens stand a chance.
std::vector<float> logits_with(const std::vector<Candidate>& candidates) {
  std::vector<float> logits(gpt2().size(), -100);
  for (const auto [token, logit] : candidates) logits[token] = logit;
  return logits;
}

std::vector<float> random_logits(int seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0, 3);
  std::vector<float> logits(gpt2().size());
  for (float& logit : logits) logit = normal(random);
  return logits;
}

std::vector<Token> survivors(Stage stage, const SamplingParams& params, const std::vector<float>& probabilities) {
  std::vector<Candidate> candidates = with_probabilities(probabilities);
  std::vector<Token> tokens;
  for (const Candidate& candidate : apply_filter(stage, candidates, params, 0)) tokens.push_back(candidate.token);
  std::ranges::sort(tokens);
  return tokens;
}

Token first_choice(const SamplingParams& params, std::string_view prompt, const std::vector<Candidate>& candidates) {
  return Sampler(params, gpt2(), gpt2().encode(prompt)).sample(logits_with(candidates));
}

// Pearson's statistic of `counts` against probabilities in proportion to `weights`.
double chi_squared(const std::vector<int>& counts, const std::vector<double>& weights) {
  const double scale =
      std::ranges::fold_left(counts, 0.0, std::plus()) / std::ranges::fold_left(weights, 0.0, std::plus());
  double sum = 0;
  for (size_t i = 0; i < counts.size(); ++i) sum += std::pow(counts[i] - weights[i] * scale, 2) / (weights[i] * scale);
  return sum;
}

TEST(Filters, KeepWhatTheirDefinitionsSay) {
  const std::vector<float> p = {0.1F, 0.4F, 0.2F, 0.3F};
  EXPECT_THAT(survivors(Stage::kTopK, {.top_k = 2}, p), ElementsAre(1, 3));
  EXPECT_THAT(survivors(Stage::kTopK, {.top_k = 0}, p), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(survivors(Stage::kTopP, {.top_p = 0}, p), ElementsAre(1));
  EXPECT_THAT(survivors(Stage::kTopP, {.top_p = 0.69F}, p), ElementsAre(1, 3));
  EXPECT_THAT(survivors(Stage::kTopP, {.top_p = 0.71F}, p), ElementsAre(1, 2, 3));
  EXPECT_THAT(survivors(Stage::kMinP, {.min_p = 0.49F}, p), ElementsAre(1, 2, 3));
  EXPECT_THAT(survivors(Stage::kMinP, {.min_p = 0.51F}, p), ElementsAre(1, 3));
  // The entropy is 1.28, and the surprises are 2.30, 0.92, 1.61 and 1.20.
  EXPECT_THAT(survivors(Stage::kTypical, {.typical_p = 0.45F}, p), ElementsAre(2, 3));
  // The logits lie 1.39, 0, 0.69 and 0.29 under the best, and their deviation is 0.52.
  EXPECT_THAT(survivors(Stage::kTopNSigma, {.top_n_sigma = 1}, p), ElementsAre(1, 3));
  EXPECT_THAT(survivors(Stage::kXtc, {.xtc_probability = 1, .xtc_threshold = 0.15F}, p), ElementsAre(0, 2));
  EXPECT_THAT(survivors(Stage::kXtc, {.xtc_probability = 1, .xtc_threshold = 0.45F}, p), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(survivors(Stage::kTemperature, {.temperature = 0}, p), ElementsAre(1));
}

TEST(Filters, LeaveMinKeep) {
  const std::vector<float> p = {0.001F, 0.9F, 0.009F, 0.09F};
  EXPECT_THAT(survivors(Stage::kTopP, {.top_p = 0.1F, .min_keep = 3}, p), ElementsAre(1, 2, 3));
  EXPECT_THAT(survivors(Stage::kMinP, {.min_p = 0.9F, .min_keep = 2}, p), ElementsAre(1, 3));
  EXPECT_THAT(survivors(Stage::kXtc, {.xtc_probability = 1, .xtc_threshold = 0.05F, .min_keep = 4}, p),
              ElementsAre(0, 1, 2, 3));
}

TEST(Filters, DynamicTemperatureFollowsTheEntropy) {
  std::vector<Candidate> candidates = with_probabilities({0.9F, 0.1F});  // 0.469 bits.
  apply_filter(Stage::kTemperature, candidates, {.temperature = 1, .dynatemp_range = 0.5F}, 0);
  EXPECT_NEAR(candidates[0].logit - candidates[1].logit, std::log(9) / (0.5 + 0.469), 1e-3);
}

TEST(Mirostat, HoldsTheSurpriseAtItsTarget) {
  std::vector<float> zipf(2000);
  for (size_t rank = 0; rank < zipf.size(); ++rank) zipf[rank] = -1.1F * std::log(rank + 1.0F);
  for (const auto [version, target] : {std::pair(1, 2.0F), {1, 5.0F}, {2, 2.0F}, {2, 5.0F}}) {
    Sampler sampler({.temperature = 1, .top_k = 1, .mirostat = version, .mirostat_tau = target}, gpt2(), {});
    constexpr int kDraws = 500;
    double bits = 0;
    for (int draw = 0; draw < kDraws; ++draw) {
      bits -= sampler.chances(zipf, sampler.sample(zipf), 0, /*after_sampling=*/true).chosen.logit / std::log(2);
    }
    EXPECT_NEAR(bits / kDraws, target, 0.2) << "version " << version;
  }
}

TEST(Sampler, FollowsTheFilteredDistribution) {
  // Top-k drops the last, top-p then the sixth (five hold 0.93 of 0.98), and min-p the fifth.
  const std::vector<float> p = {0.35F, 0.25F, 0.15F, 0.12F, 0.06F, 0.05F, 0.02F};
  const std::vector<float> logits = logits_with(with_probabilities(p));
  SamplingParams params{.seed = 7, .temperature = 0.7F, .top_k = 6, .top_p = 0.9F, .min_p = 0.2F};
  std::vector<double> weights(4);
  for (size_t i = 0; i < weights.size(); ++i) weights[i] = std::pow(p[i], 1 / 0.7);

  std::vector<int> along_a_reply(4);
  std::vector<int> across_seeds(4);
  Sampler sampler(params, gpt2(), {});
  for (params.seed = 0; params.seed < 20000; ++params.seed) {
    ++along_a_reply.at(sampler.sample(logits));
    ++across_seeds.at(Sampler(params, gpt2(), {}).sample(logits));
  }
  constexpr double kOneInAThousand = 16.27;  // With 3 degrees of freedom.
  EXPECT_LT(chi_squared(along_a_reply, weights), kOneInAThousand);
  EXPECT_LT(chi_squared(across_seeds, weights), kOneInAThousand);
  EXPECT_GT(chi_squared(along_a_reply, {p[0], p[1], p[2], p[3]}), 100) << "the test cannot see the temperature";
}

TEST(Sampler, SuccessiveDrawsAndXtcAreIndependent) {
  // With XTC half the time, the three tokens come up 1/2 * (0.6, 0.3, 0.1) + 1/2 * (0, 0.75, 0.25).
  const std::vector<double> p = {0.3, 0.525, 0.175};
  const std::vector<float> logits = logits_with(with_probabilities({0.6F, 0.3F, 0.1F}));
  Sampler sampler({.temperature = 1, .top_k = 3, .xtc_probability = 0.5F, .xtc_threshold = 0.2F}, gpt2(), {});
  std::vector<int> pairs(9);
  for (int i = 0; i < 10000; ++i) {
    const Token first = sampler.sample(logits);
    ++pairs.at(first * 3 + sampler.sample(logits));
  }
  std::vector<double> weights(9);
  for (size_t i = 0; i < weights.size(); ++i) weights[i] = p[i / 3] * p[i % 3];
  EXPECT_LT(chi_squared(pairs, weights), 26.12);  // One in a thousand, with 8 degrees of freedom.
}

TEST(Sampler, EqualsTheSlowWayOverAllLogits) {
  const std::vector<float> logits = random_logits(1);  // The same at each step, so that the penalties bite.
  for (const int top_k : {0, 1, 40}) {
    const SamplingParams params{.seed = 3,
                                .temperature = 1,
                                .top_k = top_k,
                                .top_p = 1,
                                .min_p = 0,
                                .repeat_last_n = 8,
                                .repeat_penalty = 1.1F,
                                .presence_penalty = 0.5F,
                                .frequency_penalty = 0.25F,
                                .logit_bias = {{5, 12}, {6, -kInfinity}}};
    Sampler sampler(params, gpt2(), {});
    std::vector<Token> reply;
    for (int index = 0; index < 24; ++index) {
      std::vector<Candidate> all(logits.size());
      for (Token token = 0; token < gpt2().size(); ++token) all[token] = {token, logits[token]};
      for (const auto& [token, bias] : params.logit_bias) all[token].logit += bias;
      for (auto& [token, logit] : all) {
        const auto count = std::count(reply.end() - std::min(index, 8), reply.end(), token);
        if (count > 0) logit = (logit > 0 ? logit / 1.1F : logit * 1.1F) - 0.5F - 0.25F * count;
      }
      if (top_k > 0) {
        std::ranges::partial_sort(all, all.begin() + top_k, ranks_before);
        all.resize(top_k);
      }
      for (auto& [token, logit] : all) logit += gumbel_noise(params.seed, index, token);
      reply.push_back(std::ranges::min(all, ranks_before).token);
      ASSERT_EQ(sampler.sample(logits), reply.back()) << "top_k " << top_k << ", index " << index;
    }
  }
}

TEST(Sampler, HonoursTheOrderOfStages) {
  const std::vector<Candidate> close = {{token_of("a"), 5}, {token_of("b"), 4}};
  SamplingParams params{.top_k = 1, .presence_penalty = 2};
  EXPECT_EQ(first_choice(params, "a", close), token_of("b"));
  params.samplers = stages_lettered("ket");
  EXPECT_EQ(first_choice(params, "a", close), token_of("a"));
  params.top_k = 2;
  params.temperature = 0;
  EXPECT_EQ(first_choice(params, "a", close), token_of("b"));
}

TEST(Sampler, DryPenalisesByTheLengthOfTheRepeat) {
  SamplingParams params{.temperature = 0, .dry_multiplier = 1, .dry_base = 2};
  const auto repeats = [&](std::string_view prompt, float lead) {
    return first_choice(params, prompt, {{token_of(" e"), lead}, {token_of(" z"), 0}}) == token_of(" e");
  };
  EXPECT_TRUE(repeats(" a b c d e x d", 0.1F));  // One token is within the allowed length.
  EXPECT_TRUE(repeats(" a b c d e x c d", 1.1F));
  EXPECT_FALSE(repeats(" a b c d e x c d", 0.9F));
  EXPECT_TRUE(repeats(" a b c d e x a b c d", 4.1F));
  EXPECT_FALSE(repeats(" a b c d e x a b c d", 3.9F));
  params.dry_sequence_breakers = {"a b"};  // Spans two tokens, and leaves a repeat of two.
  EXPECT_TRUE(repeats(" a b c d e x a b c d", 1.1F));
  EXPECT_FALSE(repeats(" a b c d e x a b c d", 0.9F));
  params.dry_penalty_last_n = 5;
  EXPECT_TRUE(repeats(" a b c d e x a b c d", 0.1F));
}

TEST(Sampler, NeverChoosesPaddingOrABannedToken) {
  std::vector<float> logits = logits_with({{gpt2().eos(), 50}, {1, 40}, {2, 0}});
  logits.push_back(1000);
  for (const int top_k : {0, 40}) {
    EXPECT_EQ(Sampler({.top_k = top_k}, gpt2(), {}).sample(logits), gpt2().eos());
    const SamplingParams params{.top_k = top_k, .logit_bias = {{1, -kInfinity}}, .ignore_eos = true};
    EXPECT_EQ(Sampler(params, gpt2(), {}).sample(logits), 2);
  }
}

TEST(Sampler, SurvivesExtremeValues) {
  const SamplingParams params{.temperature = 1e-40F,
                              .typical_p = 0.5F,
                              .top_n_sigma = 1,
                              .dry_multiplier = 1e6F,
                              .dry_base = 1e6F,
                              .logit_bias = {{9, 3e38F}},
                              .samplers = stages_lettered("dtsypm")};
  EXPECT_EQ(Sampler(params, gpt2(), std::vector<Token>(100, 40)).sample(logits_with({{40, 1}})), 9);
}

TEST(Sampler, NamesABadParameter) {
  const auto refusal = [](const SamplingParams& params) { return [=] { Sampler(params, gpt2(), {}); }; };
  EXPECT_THAT(refusal({.top_p = 1.5F}), ThrowsMessage<Error>(HasSubstr("top_p must be between 0 and 1")));
  EXPECT_THAT(refusal({.temperature = std::nanf("")}), ThrowsMessage<Error>(HasSubstr("temperature")));
  EXPECT_THAT(refusal({.repeat_penalty = 0}), ThrowsMessage<Error>(HasSubstr("repeat_penalty")));
  EXPECT_THAT(refusal({.logit_bias = {{-1, 1}}}), ThrowsMessage<Error>(HasSubstr("token -1")));
  EXPECT_THAT([] { stage_named("adaptive_p"); }, ThrowsMessage<Error>(HasSubstr("'adaptive_p' is not supported")));
  EXPECT_EQ(stage_named("Top-K"), Stage::kTopK);
}

TEST(Perturb, LetsADrafterWithTheTargetsLogitsAlwaysGuessRight) {
  const SamplingParams params{.seed = 11, .top_k = 20, .min_p = 0.2F, .xtc_probability = 0.5F};
  Sampler sampler(params, gpt2(), {});
  for (int index = 0; index < 50; ++index) {
    const std::vector<float> logits = random_logits(index);
    CandidateSet set;
    set.reset(logits, logits.size());
    const std::span<Candidate> best = set.list(32);
    perturb(best, params, index);
    EXPECT_EQ(best.front().token, sampler.sample(logits));
    EXPECT_TRUE(std::ranges::is_sorted(best, std::greater(), &Candidate::logit));
    EXPECT_EQ(best[20].logit, -kInfinity);
  }
}

TEST(Perturb, LeavesGreedyCandidatesAlone) {
  std::vector<Candidate> candidates = {{4, 2}, {9, -30}};
  perturb(candidates, {.temperature = 0}, 0);
  EXPECT_EQ(candidates[1].logit, -30);
}

// Logits on a device, which counts how often the host asks for them.
struct CountingStore final : FloatStore {
  std::span<const float> fetch(size_t first, size_t count) const override {
    ++fetches;
    return std::span(values).subspan(first, count);
  }
  void write(size_t /*first*/, const Floats& /*from*/) override {}

  std::vector<float> values;
  mutable int fetches = 0;
};

TEST(Sampler, AShortlistChangesNoTokenAndMostlySuffices) {
  constexpr int kSteps = 40;
  const std::vector<std::pair<SamplingParams, bool>> cases = {
      {{.temperature = 0}, true},
      {{.ignore_eos = true}, true},
      {{.repeat_penalty = 1.3F, .presence_penalty = 2, .dry_multiplier = 0.8F}, true},
      {{.top_k = 0}, false},
      {{.top_k = 100}, false},
      {{.temperature = 1, .top_k = 0, .top_p = 1, .min_p = 0}, false},
      {{.presence_penalty = -9}, false},
      {{.logit_bias = {{7, 12.F}}}, false},
  };
  for (const auto& [params, suffices] : cases) {
    const std::vector<Token> prompt = {1, 2, 3};
    Sampler whole(params, gpt2(), prompt), brief(params, gpt2(), prompt);
    CountingStore store;
    std::array<Candidate, 64> shortlist{};
    for (int step = 0; step < kSteps; ++step) {
      store.values = random_logits(step % 4);
      kernels::top_k(store.values, shortlist);
      ASSERT_EQ(brief.sample({{store, 0, store.values.size()}, shortlist}), whole.sample(store.values));
    }
    EXPECT_EQ(store.fetches == 0, suffices);
  }
}

}  // namespace
}  // namespace gallop
