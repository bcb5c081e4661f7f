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
constexpr float kLastResort = -1e6F;  // A bias that leaves a token to be chosen only if no other can be.

bool keeps_the_best(Stage stage) {
  return stage == Stage::kTopNSigma || stage == Stage::kTopK || stage == Stage::kTopP || stage == Stage::kMinP;
}

std::vector<Stage> effective_chain(const SamplingParams& params) {
  std::vector<Stage> chain;
  for (const Stage stage : params.chain()) {
    if (stage == Stage::kTemperature && params.greedy()) {
      while (!chain.empty() && keeps_the_best(chain.back())) chain.pop_back();
    }
    if (params.enables(stage)) chain.push_back(stage);
  }
  return chain;
}

std::map<Token, float> bias_against_ending(const Tokenizer& tokenizer, float amount) {
  std::map<Token, float> bias;
  for (Token token = 0; token < tokenizer.size(); ++token) {
    if (tokenizer.ends_generation(token)) bias[token] = amount;
  }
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

TokenChances chances_among(std::span<const float> logits, Token chosen, int count) {
  const float total = kernels::log_sum_exp(logits);
  TokenChances chances{.chosen = {chosen, logits[chosen] - total}};
  chances.best.resize(std::min<size_t>(std::max(count, 0), logits.size()));
  if (!chances.best.empty()) kernels::top_k(logits, chances.best);
  for (Candidate& candidate : chances.best) candidate.logit -= total;
  return chances;
}

}  // namespace

std::map<Token, float> effective_bias(const SamplingParams& params, const Tokenizer& tokenizer, bool has_grammar) {
  std::map<Token, float> bias = params.logit_bias;
  for (const Token token : std::views::keys(bias)) {
    if (token < 0 || token >= tokenizer.size()) {
      fail("logit_bias names token {}, but the vocabulary has {} tokens", token, tokenizer.size());
    }
  }
  if (params.ignore_eos) {
    // A grammar may leave nothing else to say.
    for (const auto& [token, amount] : bias_against_ending(tokenizer, has_grammar ? kLastResort : kBanned)) {
      bias[token] = std::min(bias[token], amount);
    }
  }
  if (std::ranges::count(std::views::values(bias), kBanned) == tokenizer.size()) fail("logit_bias bans every token");
  return bias;
}

Sampler::Sampler(SamplingParams params, const Tokenizer& tokenizer, std::span<const Token> prompt, Guidance guidance)
    : params_(std::move(params)),
      tokenizer_(tokenizer),
      vocabulary_size_(tokenizer.size()),
      thought_(std::exchange(guidance.thought, {}), tokenizer) {
  params_.validate();
  chain_ = effective_chain(params_);
  bias_ = effective_bias(params_, tokenizer, guidance.grammar != nullptr);
  if (std::ranges::contains(chain_, Stage::kPenalties)) penalties_.emplace(params_);
  if (std::ranges::contains(chain_, Stage::kDry)) dry_.emplace(params_, tokenizer);
  if (params_.mirostat != 0) mirostat_.emplace(params_, vocabulary_size_);
  if (guidance.grammar) grammar_.emplace(guidance, tokenizer);
  for (const Token token : prompt) observe(token);
}

Token Sampler::sample(const LogitRow& logits) {
  Token token = choose(logits);
  if (tokenizer_.ends_generation(token) && !may_end_turn()) {
    thought_.demand_answer();
    token = choose(logits);
  }
  if (mirostat_ && thought_.dictated({}) == kNoToken) mirostat_->observe(candidates_.list(vocabulary_size_), token);
  ++index_;
  observe(token);
  thought_.advance(token);
  if (grammar_) grammar_->advance(token, thought_.is_open());
  return token;
}

Token Sampler::choose(const LogitRow& logits) {
  if (const Token dictated = thought_.dictated({}).value_or(kNoToken); dictated != kNoToken) {
    candidates_.dictate(dictated);
  } else {
    filter(logits);
    if (candidates_.fell_short()) filter({logits.all});
  }
  return noisy_argmax(candidates_.list(vocabulary_size_), params_.seed, index_);
}

// A thought is never steered, since it may only quote or draft a call. So its calls meet the grammar here, where they
// would become the reply's.
bool Sampler::may_end_turn() {
  if (thought_.would_say_nothing()) return false;
  const std::optional<std::string> reply = thought_.as_answer();
  return !grammar_ || !reply || grammar_->matches(*reply);
}

TokenChances Sampler::chances(Floats logits, Token chosen, int count, bool after_sampling) {
  if (!after_sampling)
    return chances_among(logits.first(std::min(logits.size(), vocabulary_size_)).on_host(), chosen, count);
  const std::span<Candidate> left = candidates_.list(vocabulary_size_);
  std::ranges::sort(left, ranks_before);
  const auto scores = left | std::views::transform(&Candidate::logit) | std::ranges::to<std::vector>();
  const auto place = std::ranges::find(left, chosen, &Candidate::token) - left.begin();
  TokenChances result = chances_among(scores, static_cast<Token>(place), count);
  result.chosen.token = chosen;
  for (Candidate& candidate : result.best) candidate.token = left[candidate.token].token;
  return result;
}

bool Sampler::permits(std::span<const Token> path) {
  return thought_.dictated(path).has_value() && (!grammar_ || grammar_->foresees(path));
}

Token Sampler::forced(std::span<const Token> path) {
  const Token dictated = thought_.dictated(path).value_or(kNoToken);
  return dictated == kNoToken && grammar_ ? grammar_->forced(path) : dictated;
}

void Sampler::filter(const LogitRow& logits) {
  candidates_.reset(logits, vocabulary_size_, grammar_ ? &*grammar_ : nullptr);
  candidates_.adjust(bias_, std::plus<double>());
  if (thought_.awaits_answer()) candidates_.adjust(bias_against_ending(tokenizer_, kLastResort), std::plus<double>());
  for (const Stage stage : chain_) run(stage);
  if (mirostat_) candidates_.truncate(mirostat_->filter(candidates_.list(vocabulary_size_)).size());
  candidates_.list(vocabulary_size_);  // If no stage has, as only a list shows that a shortlist falls short.
}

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
  for (const Stage stage : params.chain()) {
    if (stage != Stage::kTopNSigma) kept = apply_filter(stage, kept, params, reply_index);
  }
  for (Candidate& candidate : kept) candidate.logit += gumbel_noise(params.seed, reply_index, candidate.token);
  for (Candidate& candidate : candidates.subspan(kept.size())) candidate.logit = kBanned;
  std::ranges::sort(kept, ranks_before);
}

}  // namespace gallop
