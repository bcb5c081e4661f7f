#include "sampling/repetition.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

namespace gallop {
namespace {

size_t window_of(int last_n) { return last_n < 0 ? std::numeric_limits<size_t>::max() : last_n; }

// Element k is the length of the longest suffix of `tokens` that also ends k tokens earlier: the Z-function of the
// reversed text, in linear time.
std::vector<int> suffix_matches(std::span<const Token> tokens) {
  const auto back = std::views::reverse(tokens);
  const int size = static_cast<int>(tokens.size());
  std::vector<int> lengths(size);
  for (int k = 1, start = 0, end = 0; k < size; ++k) {
    int& length = lengths[k];
    if (k < end) length = std::min(end - k, lengths[k - start]);
    while (k + length < size && back[length] == back[k + length]) ++length;
    if (k + length > end) {
      start = k;
      end = k + length;
    }
  }
  return lengths;
}

}  // namespace

Penalties::Penalties(const SamplingParams& params)
    : window_(window_of(params.repeat_last_n)),
      repeat_(params.repeat_penalty),
      presence_(params.presence_penalty),
      frequency_(params.frequency_penalty) {}

void Penalties::observe(Token token) {
  history_.push_back(token);
  ++counts_[token];
  if (history_.size() <= window_) return;
  const Token expired = history_[history_.size() - 1 - window_];
  if (--counts_[expired] == 0) counts_.erase(expired);
}

void Penalties::apply(CandidateSet& candidates) const {
  candidates.adjust(counts_, [&](double logit, int count) {
    return (logit > 0 ? logit / repeat_ : logit * repeat_) - presence_ - frequency_ * count;
  });
}

Dry::Dry(const SamplingParams& params, const Tokenizer& tokenizer)
    : tokenizer_(&tokenizer),
      window_(window_of(params.dry_penalty_last_n)),
      multiplier_(params.dry_multiplier),
      base_(params.dry_base),
      allowed_length_(params.dry_allowed_length),
      breakers_(params.dry_sequence_breakers) {
  std::erase(breakers_, "");
  for (const std::string& breaker : breakers_) longest_breaker_ = std::max(longest_breaker_, breaker.size());
}

void Dry::observe(Token token) {
  history_.push_back(token);
  if (tail_.size() > longest_breaker_) tail_.erase(0, tail_.size() - longest_breaker_);
  const size_t old_bytes = tail_.size();
  tail_ += tokenizer_->piece(token);
  since_breaker_ = has_breaker(tail_, old_bytes) ? 0 : since_breaker_ + 1;
}

void Dry::apply(CandidateSet& candidates) const {
  if (since_breaker_ < allowed_length_) return;
  const auto recent = std::span(history_).last(std::min(window_, history_.size()));
  const std::vector<int> matches = suffix_matches(recent);
  std::unordered_map<Token, int> repeats;  // For a token, the longest repeat that it would extend.
  for (size_t k = 1; k < recent.size(); ++k) {
    const int length = std::min(matches[k], since_breaker_);
    const Token next = recent[recent.size() - k];
    if (length >= allowed_length_ && !has_breaker(tokenizer_->piece(next), 0)) {
      repeats[next] = std::max(repeats[next], length);
    }
  }
  candidates.adjust(repeats, [&](double logit, int length) {
    return logit - multiplier_ * std::min<double>(std::pow(base_, length - allowed_length_), kLogitLimit);
  });
}

bool Dry::has_breaker(std::string_view text, size_t skipped) const {
  return std::ranges::any_of(breakers_, [&](const std::string& breaker) {
    const size_t at = text.rfind(breaker);
    return at != std::string_view::npos && at + breaker.size() > skipped;
  });
}

}  // namespace gallop
