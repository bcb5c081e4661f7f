#include "sampling/best_tokens.h"

#include <utility>

#include "kernels/select.h"

namespace gallop {

bool find_best(const LogitRow& row, size_t vocabulary, std::span<Candidate> best) {
  size_t found = 0;
  for (const Candidate& each : row.shortlist) {
    if (std::cmp_less(each.token, vocabulary)) best[found++] = each;
    if (found == best.size()) return true;
  }
  const std::span logits = row.all.first(vocabulary).on_host();
  if (!kernels::all_finite(logits)) return false;
  kernels::top_k(logits, best);
  return true;
}

}  // namespace gallop
