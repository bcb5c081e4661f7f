#pragma once

#include <span>

#include "base/token.h"
#include "sampling/params.h"

namespace gallop {

// Logits stay within this, however they are biased, penalised or scaled, so that no difference of two overflows.
inline constexpr float kLogitLimit = 1e30F;

// The order of candidates: by falling logit, then by rising token.
inline bool ranks_before(const Candidate& a, const Candidate& b) {
  return a.logit != b.logit ? a.logit > b.logit : a.token < b.token;
}

// Runs a stage that needs no history; penalties and DRY are left alone. `candidates` are finite, in any order, and at
// least one. They are rearranged so that those that remain come first, and these are returned: again at least one.
std::span<Candidate> apply_filter(Stage stage, std::span<Candidate> candidates, const SamplingParams& params,
                                  int reply_index);

// Cuts the candidates so that the chosen tokens keep a set surprise on average (Basu et al., "Mirostat").
class Mirostat {
 public:
  Mirostat(const SamplingParams& params, size_t vocabulary_size);

  // Takes and returns what apply_filter does.
  std::span<Candidate> filter(std::span<Candidate> candidates) const;
  // `chosen` was drawn from what `filter` left.
  void observe(std::span<Candidate> candidates, Token chosen);

 private:
  int version_;
  double target_;
  double rate_;
  double vocabulary_size_;
  double most_surprise_;  // In bits.
};

}  // namespace gallop
