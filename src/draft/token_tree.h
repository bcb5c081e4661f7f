#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "base/token.h"

namespace gallop {

inline constexpr int kMaxSources = 5;
inline constexpr int kOfferKinds = 32;

// One source's claim that a token comes next.
struct Offer {
  float chance = 0;  // As the source sees it; 0 is no offer.
  int kind = 0;      // The source's own class for offers that err alike, below kOfferKinds.
};

// Guesses at what follows a sequence, from every source. The root is the last known token, and a node comes after its
// parent.
class TokenTree {
 public:
  static constexpr int kRoot = 0;
  static constexpr int kNone = -1;

  struct Node {
    Token token;
    int parent = kNone, first_child = kNone, next_sibling = kNone;
    int depth = 0;
    std::array<Offer, kMaxSources> offers{};
    uint8_t consulted = 0;  // A bit for each source that has been asked what follows.
    float chance = 1;       // Of being right if the parent is.
    float reach = 1;        // Of being right, with all its ancestors.
    bool vetted = false;    // The grammar has been asked about it.
    bool barred = false;    // And it said no.

    int best_source() const;
    bool has_consulted(int source) const { return (consulted >> source & 1) != 0; }
  };

  void reset(Token root) { nodes_.assign(1, {root}); }

  int size() const { return static_cast<int>(nodes_.size()); }
  Node& operator[](int node) { return nodes_[node]; }
  const Node& operator[](int node) const { return nodes_[node]; }

  int child(int parent, Token token) const;
  // The oldest of the likeliest, or kNone.
  int best_child(int parent) const;
  // The chance that the next token is none of the node's children.
  float openness(int node) const;

  template <class Visit>
  void for_each_child(int parent, const Visit& visit) const {
    for (int node = nodes_[parent].first_child; node != kNone; node = nodes_[node].next_sibling) visit(node);
  }

  // A source's first offer of a token stands.
  void offer(int parent, Token token, int source, Offer offer);
  void update_reach();

  // Fills `out`, from its end, with the tokens that lead to `node`, and returns the part that was filled. `context`
  // ends with the root.
  std::span<const Token> tail(std::span<const Token> context, int node, std::span<Token> out) const;
  // The same for the tokens below the root alone.
  std::span<const Token> path(int node, std::span<Token> out) const { return tail({}, node, out); }

 private:
  std::vector<Node> nodes_;
};

}  // namespace gallop
