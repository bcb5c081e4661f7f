#include "sampling/candidate_set.h"

#include <bit>
#include <utility>

#include "base/error.h"
#include "kernels/select.h"

namespace gallop {
namespace {

// The most candidates that are put to the grammar one by one. Beyond this, a mask is the cheaper.
constexpr size_t kMostAsked = 2048;

bool banned(const Candidate& candidate) { return std::isinf(candidate.logit); }

}  // namespace

void CandidateSet::reset(const LogitRow& logits, size_t vocabulary, GrammarCursor* grammar) {
  vocabulary_ = std::min(vocabulary, logits.all.size());
  shortlist_ = logits.shortlist;
  logits_ = shortlist_.empty() ? logits.all.first(vocabulary_).on_host() : std::span<const float>();
  floor_ = shortlist_.empty() ? -INFINITY : shortlist_.back().logit;
  fell_short_ = false;
  grammar_ = grammar;
  adjusted_.clear();
  listed_ = false;
}

float CandidateSet::most_for(Token token) const {
  if (shortlist_.empty()) return logits_[token];
  const auto found = std::ranges::find(shortlist_, token, &Candidate::token);
  return found == shortlist_.end() ? floor_ : found->logit;
}

void CandidateSet::dictate(Token token) {
  list_ = {{token, 0}};
  listed_ = true;
}

std::span<Candidate> CandidateSet::list(size_t limit) {
  if (listed_) return list_;
  if (!grammar_ && limit < vocabulary_) {
    list_best(limit);
  } else if (!grammar_ || !list_best_permitted(limit)) {
    fell_short_ = !shortlist_.empty();
    if (!fell_short_) grammar_ ? list_masked(limit) : list_all();
  }
  if (fell_short_) dictate(0);
  std::erase_if(list_, banned);
  if (list_.empty()) fail("the grammar leaves no token to choose, after logit_bias");
  listed_ = true;
  return list_;
}

void CandidateSet::list_all() {
  list_.resize(logits_.size());
  for (size_t i = 0; i < logits_.size(); ++i) list_[i] = {static_cast<Token>(i), logits_[i]};
  for (const auto& [token, logit] : adjusted_) list_[token].logit = logit;
}

void CandidateSet::list_best(size_t count) {
  if (shortlist_.empty()) {
    // Enough that `count` remain even if every adjusted token is among them.
    list_.resize(std::min(count + adjusted_.size(), vocabulary_));
    kernels::top_k(logits_, list_);
    if (adjusted_.empty()) return;
  } else {
    list_.assign_range(shortlist_);
  }
  std::erase_if(list_, [&](Candidate each) {
    return adjusted_.contains(each.token) || std::cmp_greater_equal(each.token, vocabulary_);
  });
  for (const auto& [token, logit] : adjusted_) list_.push_back({token, logit});
  std::ranges::partial_sort(list_, list_.begin() + std::min(count, list_.size()), ranks_before);
  list_.resize(count, {0, floor_});
  if (!shortlist_.empty() && list_.back().logit <= floor_) fell_short_ = true;
}

// The model mostly wants what the grammar permits, so asking about its favourites, in order, mostly fills the list.
bool CandidateSet::list_best_permitted(size_t count) {
  for (size_t asked = count + count / 4; asked <= std::min(kMostAsked, vocabulary_); asked *= 8) {
    list_best(asked);
    if (fell_short_) return false;
    size_t kept = 0;
    for (size_t i = 0; i < asked && kept < count; ++i) {
      if (grammar_->permits(list_[i].token)) list_[kept++] = list_[i];
    }
    list_.resize(kept);
    if (kept == count) return true;
    if (asked >= 32 && kept * 8 < asked) break;  // The grammar is narrow here, and then its mask is cheap.
  }
  return false;
}

void CandidateSet::list_masked(size_t count) {
  const std::span<const uint32_t> mask = grammar_->mask();
  list_.clear();
  for (size_t word = 0; word < mask.size(); ++word) {
    for (uint32_t bits = mask[word]; bits != 0; bits &= bits - 1) {
      const size_t token = word * 32 + std::countr_zero(bits);
      if (token < logits_.size()) list_.push_back({static_cast<Token>(token), logits_[token]});
    }
  }
  for (const auto& [token, logit] : adjusted_) {
    const auto found = std::ranges::lower_bound(list_, token, {}, &Candidate::token);
    if (found != list_.end() && found->token == token) found->logit = logit;
  }
  if (count >= logits_.size()) return;
  // In the order that list_best leaves, since later stages add up in that order.
  count = std::min(count, list_.size());
  std::ranges::partial_sort(list_, list_.begin() + count, ranks_before);
  list_.resize(count);
}

}  // namespace gallop
