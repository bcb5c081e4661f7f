#pragma once

#include "base/json.h"
#include "engine/request.h"
#include "tokenizer/tokenizer.h"

namespace gallop {

// What the completion APIs can tell about each token, besides its text.
class TokenDetails {
 public:
  TokenDetails(const Json& body, const Request& request, const Tokenizer& tokenizer);

  bool has_chances() const { return has_chances_; }
  // For each token but the one that ends the turn: {id, token, bytes, logprob, top_logprobs}, or, after sampling,
  // {id, token, bytes, prob, top_probs}.
  Json chances(const Update& update) const;
  // The fields to add to an event of a stream: `prompt_progress`, `timings` and `token_sources`, if asked for.
  Json stream_fields(const Update& update) const;

 private:
  Json chance_json(const Candidate& candidate) const;

  const Tokenizer& tokenizer_;
  bool has_chances_;
  bool after_sampling_;
  bool progress_;
  bool timings_;
};

}  // namespace gallop
