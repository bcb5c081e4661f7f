#pragma once

#include <algorithm>
#include <cmath>
#include <memory_resource>
#include <span>
#include <unordered_map>
#include <vector>

#include "base/logit_row.h"
#include "base/token.h"
#include "sampling/filters.h"
#include "sampling/grammar_cursor.h"

namespace gallop {

// The tokens still in the running for one draw. It starts as a view of the logits, with the few that were adjusted held
// on the side, and becomes a list only when a stage needs one. So a chain that cuts to the best k early never copies
// the logits.
class CandidateSet {
 public:
  // `logits` must stay in place until the draw is over. Only the first `vocabulary` count, and tokens that `grammar`
  // forbids are never listed.
  void reset(const LogitRow& logits, size_t vocabulary, GrammarCursor* grammar = nullptr);
  // Whether the row's shortlist has proved too short. The draw then means nothing, and must be made again without it.
  bool fell_short() const { return fell_short_; }
  // Makes `token` the only candidate.
  void dictate(Token token);

  // Replaces the logit of each token in the map by change(logit, its value). A result of -infinity bans the token,
  // which is allowed only before there is a list. A higher logit may not give a lower result.
  template <class TokenMap, class Change>
  void adjust(const TokenMap& values, Change change) {
    if (listed_) {
      for (Candidate& candidate : list_) {
        const auto found = values.find(candidate.token);
        if (found != values.end()) candidate.logit = bounded(change(candidate.logit, found->second));
      }
      return;
    }
    for (const auto& [token, value] : values) {
      float& logit = adjusted_.try_emplace(token, most_for(token)).first->second;
      if (std::isfinite(logit)) logit = bounded(change(logit, value));
      if (logit > floor_ && most_for(token) == floor_) fell_short_ = true;
    }
  }

  // The candidates, in no order. If they are yet to be listed, only the best `limit` are. Throws an Error if
  // there is none.
  std::span<Candidate> list(size_t limit);
  // Keeps the first `count` of the list.
  void truncate(size_t count) { list_.resize(count); }

 private:
  static float bounded(double logit) {
    return static_cast<float>(std::isinf(logit) ? logit : std::clamp<double>(logit, -kLogitLimit, kLogitLimit));
  }

  // The token's logit, or the floor if it is not on the shortlist.
  float most_for(Token token) const;
  void list_all();
  void list_best(size_t count);
  bool list_best_permitted(size_t count);
  void list_masked(size_t count);

  size_t vocabulary_ = 0;
  std::span<const float> logits_;  // Empty if there is a shortlist.
  std::span<const Candidate> shortlist_;
  float floor_ = 0;  // No logit that is missing from the shortlist is higher.
  bool fell_short_ = false;
  GrammarCursor* grammar_ = nullptr;
  std::pmr::unsynchronized_pool_resource nodes_;  // So that a draw reuses the last one's memory.
  std::pmr::unordered_map<Token, float> adjusted_{&nodes_};
  std::vector<Candidate> list_;
  bool listed_ = false;
};

}  // namespace gallop
