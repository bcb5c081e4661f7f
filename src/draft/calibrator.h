#pragma once

#include <array>
#include <bitset>

#include "draft/token_tree.h"

namespace gallop {

// Turns the sources' own claims into chances that come true, so that sources compete fairly.
//
// A token's claims are first mixed: each source, in order, shares out the chance that those before it left over. That
// figure's log-odds are then corrected by a sum of weights, one for each trait of the claims, learnt as tokens arrive.
class Calibrator {
 public:
  // That this source offers nothing is then no evidence. If only some replies ask it, a weight for that would set
  // them apart from the others, whatever their text.
  void ignore_silence_of(int source) { ignored_silence_.set(source); }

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
  void for_each_trait(const TokenTree& tree, int node, bool greedy, const Visit& visit) const;

  std::array<Weight, size_t{kMaxSources} * kTraits> weights_;
  std::bitset<kMaxSources> ignored_silence_;
};

}  // namespace gallop
