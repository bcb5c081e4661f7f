#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "draft/token_tree.h"
#include "sampling/params.h"

namespace gallop {

// What the guesses of one step are to continue.
struct DraftRequest {
  int sequence = 0;
  std::span<const Token> context;  // Prompt and reply. The last token is the tree's root.
  const SamplingParams* sampling = nullptr;
  int reply_index = 0;  // Of the token after the root.
  int max_depth = 0;
};

struct Draft : DraftRequest {
  TokenTree tree;
  // The nodes that the drafter is now asked to continue. It has been asked about their parents, or is now, earlier in
  // the list.
  std::vector<int> frontier;
};

// A row of the target's pass, accepted or not.
struct VerifiedRow {
  Token previous, token;
  std::span<const float> logits;
};

// What a pass that gave logits has shown about a sequence.
struct Progress {
  int sequence;
  std::span<const Token> context;
  int known;  // The leading tokens that have been observed before, for this sequence.
  std::span<const VerifiedRow> rows;
};

// A source of guesses. It can change the speed, and never the text.
class Drafter {
 public:
  virtual ~Drafter() = default;

  virtual std::string_view name() const = 0;
  // The tokens of the context, before the root, that it must read before it can answer.
  virtual int backlog(const Draft& /*draft*/) const { return 0; }

  // Offers children for each frontier, as `source`; offering none is fine. It throws an Error if it is broken.
  virtual void propose(std::span<Draft* const> drafts, int source) = 0;
  virtual void observe(const Progress& progress) = 0;
};

// Offers the likeliest of `candidates`, which are in falling order, and are overwritten. It first adds the noise that
// the sampler will add. `trust` is the chance that the next token is among the candidates at all.
void offer_candidates(Draft& draft, int node, int source, std::span<Candidate> candidates, float trust, int kind);

}  // namespace gallop
