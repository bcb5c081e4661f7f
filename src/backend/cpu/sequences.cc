#include "backend/cpu/sequences.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <ranges>

#include "base/error.h"
#include "base/memory.h"
#include "kernels/cache_page.h"

namespace gallop::cpu {

using kernels::kPageSlots;
static_assert(kMaxDrafts < kPageSlots);

Sequences::Sequences(const RuntimeOptions& options, bool rewinds)
    : context_(options.context),
      rewinds_(rewinds),
      sequences_(options.sequences),
      free_pages_(std::from_range, std::views::iota(0, page_count(options))) {}

// Each sequence may have a page that is partly full, and another for drafts.
int Sequences::page_count(const RuntimeOptions& options) {
  return divide_up(options.context, kPageSlots) + 2 * options.sequences;
}

const Pass& Sequences::begin(std::span<const Branch> branches) {
  int64_t committed = 0;
  for (const Sequence& sequence : sequences_) committed += sequence.length;
  for (const Branch& branch : branches) committed += std::ssize(branch.certain);
  if (committed > context_) fail("the context of {} tokens is full", context_);

  pass_.lanes.clear();
  pass_.tokens.clear();
  pass_.positions.clear();
  pass_.rows_with_logits.clear();
  for (const Branch& branch : branches) add_lane(branch);
  return pass_;
}

void Sequences::add_lane(const Branch& branch) {
  Sequence& sequence = sequences_[branch.sequence];
  const int start = sequence.length;
  const int first_row = static_cast<int>(pass_.tokens.size());
  const auto add_row = [&](Token token, int position, bool has_logits) {
    if (has_logits) pass_.rows_with_logits.push_back(static_cast<int>(pass_.tokens.size()));
    pass_.tokens.push_back(token);
    pass_.positions.push_back(position);
  };
  for (const Token& token : branch.certain) {
    add_row(token, sequence.length++, branch.wants_logits && &token == &branch.certain.back());
  }
  sequence.lineages.clear();
  for (const auto [draft, parent] : std::views::enumerate(branch.parents)) {
    const uint64_t lineage = uint64_t{1} << draft | (parent < 0 ? 0 : sequence.lineages[parent]);
    sequence.lineages.push_back(lineage);
    if (draft >= branch.old_drafts) add_row(branch.drafts[draft], sequence.length + std::popcount(lineage) - 1, true);
  }
  hold_pages(sequence, sequence.length + static_cast<int>(branch.drafts.size()));
  sequence.accepted_before_pass.swap(sequence.accepted);
  sequence.accepted.clear();
  const int certain = sequence.length - start;
  pass_.lanes.push_back({branch.sequence, first_row, start, certain, branch.old_drafts,
                         std::max(0, certain - (branch.wants_logits ? 1 : 0)), branch.inputs, branch.parents,
                         sequence.lineages, sequence.accepted_before_pass, sequence.pages});
}

void Sequences::hold_pages(Sequence& sequence, int slots) {
  while (std::ssize(sequence.pages) * kPageSlots < slots) {
    std::ranges::pop_heap(free_pages_, std::greater());
    sequence.pages.push_back(free_pages_.back());
    free_pages_.pop_back();
  }
}

void Sequences::commit(int sequence, std::span<const int> path) {
  sequences_[sequence].accepted.append_range(path);
  sequences_[sequence].length += static_cast<int>(path.size());
}

int Sequences::truncate(int index, int length) {
  Sequence& sequence = sequences_[index];
  if (length >= sequence.length) return sequence.length;
  const int settled = sequence.length - static_cast<int>(sequence.accepted.size());
  sequence.length = rewinds_ || length >= settled ? length : 0;
  sequence.accepted.resize(std::max(sequence.length - settled, 0));
  const int slots = sequence.accepted.empty() ? sequence.length : settled + sequence.accepted.back() + 1;
  for (; std::ssize(sequence.pages) > divide_up(slots, kPageSlots); sequence.pages.pop_back()) {
    free_pages_.push_back(sequence.pages.back());
    std::ranges::push_heap(free_pages_, std::greater());
  }
  return sequence.length;
}

}  // namespace gallop::cpu
