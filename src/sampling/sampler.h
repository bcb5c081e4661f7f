#pragma once

#include <span>

#include "base/token.h"
#include "sampling/params.h"
#include "tokenizer/tokenizer.h"

namespace gallop {

// Chooses the tokens of one reply. Its state advances on emitted tokens only, so the result depends on the seed and the
// logits alone, not on how they were drafted or batched.
class Sampler {
 public:
  // `tokenizer` must outlive this. Throws an Error naming a parameter that is out of range.
  Sampler(SamplingParams params, const Tokenizer& tokenizer, std::span<const Token> prompt);

  // Emits the next token: filters as the chain says, then takes the argmax of logit + gumbel_noise(seed, index, token).
  // `logits` are finite, and there may be more of them than the tokenizer has tokens (padding, never chosen).
  Token sample(std::span<const float> logits);

  const SamplingParams& params() const;
};

}  // namespace gallop
