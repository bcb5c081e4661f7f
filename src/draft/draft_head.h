#pragma once

#include <span>
#include <vector>

#include "backend/cpu/projection.h"
#include "backend/runtime.h"
#include "draft/drafter.h"

namespace gallop {

// A drafter's head, cut down to few bits and to the tokens that are likely to matter: the commonest, which have the
// lowest ids, and those that the context or the target has brought up. When many tokens miss, as in another script,
// each miss brings its neighbours in too.
class DraftHead {
 public:
  // Tokens from `vocabulary` on are left out. `pool` must outlive this.
  DraftHead(Head head, int vocabulary, ThreadPool& pool);
  DraftHead(const DraftHead&) = delete;
  DraftHead& operator=(const DraftHead&) = delete;

  static size_t most_bytes(const Head& head);

  void observe(const PassReport& report);

  // Scores the first `rows` results of a drafter's program.
  void score(const Logits& results, int rows);
  // A row's scores, and the token that each is for. They last until the next call of `score`.
  std::span<float> scores(int row) const { return {scores_[row], tokens_.size()}; }
  std::span<const Token> tokens() const { return tokens_; }
  // Fills as much of `best` as it can, in falling order. Throws an Error if the scores are not finite.
  std::span<Candidate> best(int row, std::span<Candidate> best) const;

  // Offers a row's best tokens as children of `node`.
  void offer(int row, Draft& draft, int node, int source) const;

 private:
  bool admit(Token token);
  void store_admitted();

  Head head_;
  TensorType type_;
  std::vector<int> outputs_;  // For each token, its output of the whole head, or -1.
  std::vector<bool> admitted_;
  std::vector<Token> tokens_;
  size_t common_ = 0;
  double miss_rate_ = 0;
  cpu::Workspace workspace_;
  cpu::TiledMatrix tiles_;
  cpu::Projection projection_;
  cpu::Rows scores_;
};

}  // namespace gallop
