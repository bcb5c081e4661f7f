#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "base/token.h"
#include "sampling/candidate_set.h"
#include "sampling/filters.h"
#include "sampling/grammar_cursor.h"
#include "sampling/guidance.h"
#include "sampling/params.h"
#include "sampling/repetition.h"
#include "sampling/thought.h"
#include "tokenizer/tokenizer.h"

namespace gallop {

// Natural logarithms of probabilities, held in `logit`.
struct TokenChances {
  Candidate chosen;
  std::vector<Candidate> best;  // In falling order.
};

// Chooses the tokens of one reply. Its state advances on emitted tokens only, so the result depends on the seed and the
// logits alone, not on how they were drafted or batched.
class Sampler {
 public:
  // `tokenizer` must outlive this, and hold every token of `prompt`. Throws an Error naming a parameter that is out of
  // range.
  Sampler(SamplingParams params, const Tokenizer& tokenizer, std::span<const Token> prompt, Guidance guidance = {});

  // Emits the next token: filters as the chain says, then takes the argmax of logit + gumbel_noise(seed, index, token).
  // `logits` are finite, and there may be more of them than the tokenizer has tokens (padding, never chosen).
  // Throws an Error if the grammar and the bans leave no token, or if the grammar is too slow.
  Token sample(const LogitRow& logits);

  // The chances of `chosen`, which sample(logits) has just returned, and of the best `count` tokens: the model's own,
  // or `after_sampling`, those that the chain left.
  TokenChances chances(Floats logits, Token chosen, int count, bool after_sampling);

  // These two look ahead, for drafts, and never change what is sampled. Paths that share a prefix share its cost.
  // Whether `path` could follow the tokens emitted so far. False if a slow grammar leaves that unknown.
  bool permits(std::span<const Token> path);
  // The token that forced text suggests after `path`, or kNoToken.
  Token forced(std::span<const Token> path);

  // Forces the message and the closing tag next, if the reply is inside its thought.
  void end_thought() { thought_.end(); }
  const Thought& thought() const { return thought_; }

  // The milliseconds that the grammar has taken since this was last asked.
  double report_grammar_ms() { return grammar_ ? grammar_->report_ms() : 0; }

  const SamplingParams& params() const { return params_; }

 private:
  Token choose(const LogitRow& logits);
  bool may_end_turn();
  void filter(const LogitRow& logits);
  void run(Stage stage);
  void observe(Token token);

  SamplingParams params_;
  const Tokenizer& tokenizer_;
  size_t vocabulary_size_;
  std::vector<Stage> chain_;  // The stages that can change the outcome.
  std::map<Token, float> bias_;
  std::optional<Penalties> penalties_;
  std::optional<Dry> dry_;
  std::optional<Mirostat> mirostat_;
  Thought thought_;
  std::optional<GrammarCursor> grammar_;
  CandidateSet candidates_;
  int index_ = 0;
};

// `logit_bias`, with what `ignore_eos` adds. Throws an Error for a token outside the vocabulary, or if all are banned.
std::map<Token, float> effective_bias(const SamplingParams& params, const Tokenizer& tokenizer, bool has_grammar);

// Lets a drafter guess as the sampler will choose at `reply_index`. Takes its best candidates in falling order, applies
// the filters that need neither history nor the whole vocabulary, and adds the sampler's own noise. Leaves the scores
// in `logit`, in falling order again, with -infinity for what was filtered out. Does nothing if `params` are greedy.
void perturb(std::span<Candidate> candidates, const SamplingParams& params, int reply_index);

}  // namespace gallop
