#include "sampling/candidate_set.h"

#include "kernels/select.h"

namespace gallop {
namespace {

bool banned(const Candidate& candidate) { return std::isinf(candidate.logit); }

}  // namespace

void CandidateSet::reset(std::span<const float> logits) {
  logits_ = logits;
  adjusted_.clear();
  listed_ = false;
}

std::span<Candidate> CandidateSet::list(size_t limit) {
  if (listed_) return list_;
  if (limit < logits_.size()) {
    list_best(limit);
  } else {
    list_all();
  }
  std::erase_if(list_, banned);
  listed_ = true;
  return list_;
}

void CandidateSet::list_all() {
  list_.resize(logits_.size());
  for (size_t i = 0; i < logits_.size(); ++i) list_[i] = {static_cast<Token>(i), logits_[i]};
  for (const auto& [token, logit] : adjusted_) list_[token].logit = logit;
}

void CandidateSet::list_best(size_t count) {
  // Enough that `count` remain even if every adjusted token is among them.
  list_.resize(std::min(count + adjusted_.size(), logits_.size()));
  kernels::top_k(logits_, list_);
  if (adjusted_.empty()) return;
  std::erase_if(list_, [&](const Candidate& candidate) { return adjusted_.contains(candidate.token); });
  for (const auto& [token, logit] : adjusted_) list_.push_back({token, logit});
  std::ranges::partial_sort(list_, list_.begin() + count, ranks_before);
  list_.resize(count);
}

}  // namespace gallop
