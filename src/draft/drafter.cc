#include "draft/drafter.h"

#include <algorithm>
#include <cmath>

#include "sampling/sampler.h"

namespace gallop {

void offer_candidates(Draft& draft, int node, int source, std::span<Candidate> candidates, float trust, int kind) {
  // The target takes its best score, so a drafter's favourite wins more often than its own softmax says.
  constexpr float kSharpness = 1.25F;
  constexpr float kLeastChance = 0.02F;
  constexpr size_t kMostOffers = 5;
  perturb(candidates, *draft.sampling, draft.reply_index + draft.tree[node].depth);
  const float peak = candidates.front().logit;
  float total = 0;
  for (Candidate& each : candidates) total += each.logit = std::exp(kSharpness * (each.logit - peak));
  for (const auto [token, weight] : candidates.first(std::min(kMostOffers, candidates.size()))) {
    if (const float chance = trust * weight / total; chance >= kLeastChance) {
      draft.tree.offer(node, token, source, {chance, kind});
    }
  }
}

}  // namespace gallop
