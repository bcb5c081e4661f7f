#pragma once

#include <array>

#include "draft/token_tree.h"

namespace gallop {

// Turns the sources' own claims into chances that come true, so that sources compete fairly.
//
// A token's claims are first mixed: each source, in order, shares out the chance that those before it left over. That
// figure's log-odds are then corrected by a sum of weights, one for each trait of the claims, learnt as tokens arrive.
class Calibrator {
 public:
  // Sets the chances of a node's children.
  void score(TokenTree& tree, int parent, bool greedy) const;
  // `truth` followed `parent`.
  void learn(const TokenTree& tree, int parent, bool greedy, Token truth);

 private:
  static constexpr int kChanceBands = 8;
  // For a source: that it passed the token over; that it offered it; how surely, greedy or not; and the offer's kind.
  static constexpr int kTraits = 2 + 2 * kChanceBands + kOfferKinds;

  struct Weight {
    float mean = 0;
    float variance = 0.3F;
  };

  template <class Visit>
  static void for_each_trait(const TokenTree& tree, int node, bool greedy, const Visit& visit);

  std::array<Weight, size_t{kMaxSources} * kTraits> weights_;
};

}  // namespace gallop
