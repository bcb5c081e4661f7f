#pragma once

#include <algorithm>
#include <vector>

#include "backend/runtime.h"
#include "draft/token_tree.h"

namespace gallop {

// The nodes of a token tree that a drafter's runtime has been through in this step, as that runtime's drafts.
struct GrowingTree {
  std::vector<Token> tokens;
  std::vector<int> parents, nodes;

  int size() const { return static_cast<int>(nodes.size()); }

  void clear() {
    tokens.clear();
    parents.clear();
    nodes.clear();
  }

  // Makes `branch` run the nodes of `frontier` too, but for the root. A token from `vocabulary` on is read as token 0.
  void extend(const TokenTree& tree, std::span<const int> frontier, int vocabulary, Branch& branch) {
    branch.old_drafts = size();
    for (const int node : frontier) {
      if (node == TokenTree::kRoot) continue;
      const auto parent = std::ranges::find(nodes, tree[node].parent);
      parents.push_back(parent == nodes.end() ? -1 : static_cast<int>(parent - nodes.begin()));
      tokens.push_back(tree[node].token < vocabulary ? tree[node].token : 0);
      nodes.push_back(node);
    }
    branch.drafts = tokens;
    branch.parents = parents;
  }
};

}  // namespace gallop
