#include "draft/calibrator.h"

#include <algorithm>
#include <cmath>

namespace gallop {
namespace {

constexpr float kMostChance = 0.995F;
// Added to a weight's variance with each lesson, so that it follows changes in the text.
constexpr float kDrift = 2e-4F;

}  // namespace

template <class Visit>
void Calibrator::for_each_trait(const TokenTree& tree, int node, bool greedy, const Visit& visit) const {
  for (int source = 0; source < kMaxSources; ++source) {
    const auto [chance, kind] = tree[node].offers[source];
    const int first = source * kTraits;
    if (chance > 0) {
      const int band = std::min(kChanceBands - 1, static_cast<int>(chance * kChanceBands));
      visit(first + 1);
      visit(first + 2 + (greedy ? kChanceBands : 0) + band);
      visit(first + 2 + 2 * kChanceBands + kind);
    } else if (tree[tree[node].parent].has_consulted(source) && !ignored_silence_[source]) {
      visit(first);
    }
  }
}

void Calibrator::score(TokenTree& tree, int parent, bool greedy) const {
  tree.for_each_child(parent, [&](int node) { tree[node].chance = 0; });
  float left = 1;
  for (int source = 0; source < kMaxSources; ++source) {
    float claimed = 0;
    tree.for_each_child(parent, [&](int node) {
      tree[node].chance += left * tree[node].offers[source].chance;
      claimed += tree[node].offers[source].chance;
    });
    left *= std::max(0.0F, 1 - claimed);
  }
  float total = 0;
  tree.for_each_child(parent, [&](int node) {
    float correction = 0;
    for_each_trait(tree, node, greedy, [&](int trait) { correction += weights_[trait].mean; });
    const float mixed = std::min(tree[node].chance, kMostChance);
    const float odds = mixed / (1 - mixed) * std::exp(correction);
    total += tree[node].chance = odds / (1 + odds);
  });
  if (total > kMostChance) tree.for_each_child(parent, [&](int node) { tree[node].chance *= kMostChance / total; });
}

// One step of a Kalman filter with independent weights.
void Calibrator::learn(const TokenTree& tree, int parent, bool greedy, Token truth) {
  tree.for_each_child(parent, [&](int node) {
    const float chance = tree[node].chance;
    const float error = (tree[node].token == truth ? 1.0F : 0.0F) - chance;
    const float slope = chance * (1 - chance);
    float spread = 1;
    for_each_trait(tree, node, greedy, [&](int trait) { spread += slope * weights_[trait].variance; });
    for_each_trait(tree, node, greedy, [&](int trait) {
      auto& [mean, variance] = weights_[trait];
      mean += variance * error / spread;
      variance = std::min(Weight().variance, variance * (1 - variance * slope / spread) + kDrift);
    });
  });
}

}  // namespace gallop
