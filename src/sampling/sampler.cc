#include "sampling/sampler.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "kernels/select.h"
#include "sampling/filters.h"
#include "sampling/noise.h"

namespace gallop {
namespace {

constexpr float kBanned = -std::numeric_limits<float>::infinity();

bool keeps_the_best(Stage stage) {
  return stage == Stage::kTopNSigma || stage == Stage::kTopK || stage == Stage::kTopP || stage == Stage::kMinP;
}

std::vector<Stage> effective_chain(const SamplingParams& params) {
  std::vector<Stage> chain;
  for (const Stage stage : params.samplers) {
    if (stage == Stage::kTemperature && params.greedy()) {
      while (!chain.empty() && keeps_the_best(chain.back())) chain.pop_back();
    }
    if (params.enables(stage)) chain.push_back(stage);
  }
  return chain;
}

std::map<Token, float> effective_bias(const SamplingParams& params, const Tokenizer& tokenizer) {
  std::map<Token, float> bias = params.logit_bias;
  for (const Token token : std::views::keys(bias)) {
    if (token < 0 || token >= tokenizer.size()) {
      fail("logit_bias names token {}, but the vocabulary has {} tokens", token, tokenizer.size());
    }
  }
  if (params.ignore_eos) {
    for (Token token = 0; token < tokenizer.size(); ++token) {
      if (tokenizer.ends_generation(token)) bias[token] = kBanned;
    }
  }
  if (std::ranges::count(std::views::values(bias), kBanned) == tokenizer.size()) fail("logit_bias bans every token");
  return bias;
}

Token noisy_argmax(std::span<const Candidate> candidates, uint64_t seed, int index) {
  if (candidates.size() == 1) return candidates.front().token;
  Candidate best{kNoToken, kBanned};
  for (const auto [token, logit] : candidates) {
    if (logit + kMaxGumbelNoise < best.logit) continue;
    const Candidate scored{token, logit + gumbel_noise(seed, index, token)};
    if (ranks_before(scored, best)) best = scored;
  }
  return best.token;
}

}  // namespace

Sampler::Sampler(SamplingParams params, const Tokenizer& tokenizer, std::span<const Token> prompt, Guidance)
    : params_(std::move(params)), vocabulary_size_(tokenizer.size()) {
  params_.validate();
  chain_ = effective_chain(params_);
  bias_ = effective_bias(params_, tokenizer);
  if (std::ranges::contains(chain_, Stage::kPenalties)) penalties_.emplace(params_);
  if (std::ranges::contains(chain_, Stage::kDry)) dry_.emplace(params_, tokenizer);
  for (const Token token : prompt) observe(token);
}

Token Sampler::sample(std::span<const float> logits) {
  candidates_.reset(logits.first(std::min(logits.size(), vocabulary_size_)));
  candidates_.adjust(bias_, std::plus<double>());
  for (const Stage stage : chain_) run(stage);
  const Token token = noisy_argmax(candidates_.list(vocabulary_size_), params_.seed, index_++);
  observe(token);
  return token;
}

TokenChances Sampler::chances(std::span<const float> logits, Token chosen, int count, bool) {
  TokenChances result{.chosen = {chosen, logits[chosen]}, .best = std::vector<Candidate>(count)};
  kernels::top_k(logits, result.best);
  const float total = kernels::log_sum_exp(logits);
  result.chosen.logit -= total;
  for (Candidate& candidate : result.best) candidate.logit -= total;
  return result;
}

bool Sampler::permits(std::span<const Token>) { return true; }

Token Sampler::forced(std::span<const Token>) { return kNoToken; }

void Sampler::end_thought() {}

bool Sampler::gave_up() const { return false; }

void Sampler::run(Stage stage) {
  if (stage == Stage::kPenalties) return penalties_->apply(candidates_);
  if (stage == Stage::kDry) return dry_->apply(candidates_);
  size_t needed = vocabulary_size_;
  if (stage == Stage::kTopK) needed = params_.top_k;
  if (stage == Stage::kTemperature && params_.greedy()) needed = 1;
  candidates_.truncate(apply_filter(stage, candidates_.list(needed), params_, index_).size());
}

void Sampler::observe(Token token) {
  if (penalties_) penalties_->observe(token);
  if (dry_) dry_->observe(token);
}

void perturb(std::span<Candidate> candidates, const SamplingParams& params, int reply_index) {
  if (params.greedy() || candidates.empty()) return;
  std::span<Candidate> kept = candidates;
  for (const Stage stage : params.samplers) {
    if (stage != Stage::kTopNSigma) kept = apply_filter(stage, kept, params, reply_index);
  }
  for (Candidate& candidate : kept) candidate.logit += gumbel_noise(params.seed, reply_index, candidate.token);
  for (Candidate& candidate : candidates.subspan(kept.size())) candidate.logit = kBanned;
  std::ranges::sort(kept, ranks_before);
}

}  // namespace gallop
