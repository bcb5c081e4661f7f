#pragma once

#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/token.h"
#include "sampling/candidate_set.h"
#include "sampling/params.h"
#include "tokenizer/tokenizer.h"

namespace gallop {

// The repeat, presence and frequency penalties, over a sliding window of the prompt and the reply.
class Penalties {
 public:
  explicit Penalties(const SamplingParams& params);

  void observe(Token token);
  void apply(CandidateSet& candidates) const;

 private:
  size_t window_;
  float repeat_;
  float presence_;
  float frequency_;
  std::vector<Token> history_;
  std::unordered_map<Token, int> counts_;  // Within the window.
};

// DRY ("don't repeat yourself"): a token that would extend a repeat of earlier text is penalised, exponentially in the
// length of that repeat. No repeat reaches back past a sequence breaker.
class Dry {
 public:
  Dry(const SamplingParams& params, const Tokenizer& tokenizer);

  void observe(Token token);
  void apply(CandidateSet& candidates) const;

 private:
  // Whether a breaker in `text` ends after its first `skipped` bytes.
  bool has_breaker(std::string_view text, size_t skipped) const;

  const Tokenizer* tokenizer_;
  size_t window_;
  float multiplier_;
  float base_;
  int allowed_length_;
  std::vector<std::string> breakers_;
  size_t longest_breaker_ = 0;
  std::vector<Token> history_;
  std::string tail_;  // The end of the text, since a breaker may span tokens.
  int since_breaker_ = 0;
};

}  // namespace gallop
