#include "draft/token_tree.h"

#include <algorithm>

namespace gallop {

int TokenTree::Node::best_source() const {
  return static_cast<int>(std::ranges::max_element(offers, {}, &Offer::chance) - offers.begin());
}

int TokenTree::child(int parent, Token token) const {
  int node = nodes_[parent].first_child;
  while (node != kNone && nodes_[node].token != token) node = nodes_[node].next_sibling;
  return node;
}

int TokenTree::best_child(int parent) const {
  int best = kNone;
  for_each_child(parent, [&](int node) {
    if (best == kNone || std::pair(-nodes_[node].reach, node) < std::pair(-nodes_[best].reach, best)) best = node;
  });
  return best;
}

float TokenTree::openness(int node) const {
  float open = 1;
  for_each_child(node, [&](int each) { open -= nodes_[each].chance; });
  return open;
}

void TokenTree::offer(int parent, Token token, int source, Offer offer) {
  int node = child(parent, token);
  if (node == kNone) {
    node = size();
    nodes_.push_back({token, parent, kNone, nodes_[parent].first_child, nodes_[parent].depth + 1});
    nodes_[parent].first_child = node;
  }
  if (Offer& standing = nodes_[node].offers[source]; standing.chance == 0 && !nodes_[node].barred) standing = offer;
}

void TokenTree::update_reach() {
  for (Node& node : std::span(nodes_).subspan(1)) node.reach = node.chance * nodes_[node.parent].reach;
}

std::span<const Token> TokenTree::tail(std::span<const Token> context, int node, std::span<Token> out) const {
  size_t free = out.size();
  for (; free > 0 && node != kRoot; node = nodes_[node].parent) out[--free] = nodes_[node].token;
  const size_t known = std::min(free, context.size());
  std::ranges::copy(context.last(known), out.subspan(free - known).begin());
  return out.subspan(free - known);
}

}  // namespace gallop
