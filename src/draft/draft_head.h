#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "backend/scorer.h"
#include "draft/drafter.h"

namespace gallop {

// A drafter's head, cut down to few bits and to the tokens that are likely to matter: the commonest, which have the
// lowest ids, and those that the context or the target has brought up. When many tokens miss, as in another script,
// each miss brings its neighbours in too.
class DraftHead {
 public:
  static constexpr int kCandidates = 40;
  static constexpr float kTrust = 0.9F;  // The chance that the next token is among them.
  static constexpr int kKinds = 8;       // Of offers, each calibrated by itself.
  static int kind_by_depth(int depth) { return std::min(depth, kKinds - 1); }

  // Tokens from `vocabulary` on are left out. `pool` must outlive this.
  DraftHead(Head head, int vocabulary, ThreadPool& pool, DevicePtr device = nullptr);
  DraftHead(const DraftHead&) = delete;
  DraftHead& operator=(const DraftHead&) = delete;

  static size_t most_bytes(const Head& head, bool on_device);

  void observe(const PassReport& report);

  // Scores the first `rows` results of a drafter's program.
  void score(const Logits& results, int rows);
  // One for each token that it now holds. They last until the next call of `score`.
  LogitRow scores(int row) const { return {scores_[row].all.first(tokens_.size()), scores_[row].shortlist}; }
  // Fills as much of `best` as it can from such scores, in falling order. Throws an Error if they are not finite.
  std::span<Candidate> best(const LogitRow& scores, std::span<Candidate> best) const;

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
  ThreadPool& pool_;
  std::unique_ptr<Scorer> scorer_;
  struct Scratch {
    std::vector<float> floats;
    std::vector<std::byte> blocks;
  };
  std::vector<Scratch> scratch_;  // For each thread.
  Logits scores_;
};

}  // namespace gallop
