#include "backend/cpu/sequences.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/ranges.h"
#include "kernels/cache_page.h"

namespace gallop::cpu {

static_assert(kPageTokens == kernels::kPageSlots && kMaxDrafts < kPageTokens);

Sequences::Sequences(const RuntimeOptions& options, const SnapshotMemory& memory)
    : context_(options.context), memory_(memory), sequences_(options.sequences) {
  for (Sequence& sequence : sequences_) sequence.state = Memory(memory.states.block_bytes());
}

const Pass& Sequences::begin(std::span<const Branch> branches) {
  int64_t committed = 0;
  for (const Sequence& sequence : sequences_) committed += sequence.length;
  for (const Branch& branch : branches) committed += std::ssize(branch.certain);
  if (committed > context_) fail("the context of {} tokens is full", context_);

  pass_.lanes.clear();
  pass_.tokens.clear();
  pass_.positions.clear();
  pass_.embeddings.clear();
  pass_.rows_with_logits.clear();
  for (const Branch& branch : branches) add_lane(branch);
  return pass_;
}

void Sequences::add_lane(const Branch& branch) {
  Sequence& sequence = sequences_[branch.sequence];
  const int start = sequence.length;
  const int first_row = static_cast<int>(pass_.tokens.size());
  const auto add_row = [&](Token token, int index, bool has_logits) {
    if (has_logits) pass_.rows_with_logits.push_back(static_cast<int>(pass_.tokens.size()));
    pass_.tokens.push_back(token);
    pass_.positions.push_back(branch.position(start, index - start));
    pass_.embeddings.push_back(branch.embedding(index - start));
  };
  for (const Token& token : branch.certain) {
    add_row(token, sequence.length++, branch.wants_logits && &token == &branch.certain.back());
  }
  sequence.lineages.clear();
  for (const auto [draft, parent] : enumerate(branch.parents)) {
    const uint64_t lineage = uint64_t{1} << draft | (parent < 0 ? 0 : sequence.lineages[parent]);
    sequence.lineages.push_back(lineage);
    if (draft >= branch.old_drafts) add_row(branch.drafts[draft], sequence.length + std::popcount(lineage) - 1, true);
  }
  hold_pages(sequence, start - static_cast<int>(sequence.accepted.size()),
             sequence.length + static_cast<int>(branch.drafts.size()));
  sequence.accepted_before_pass.swap(sequence.accepted);
  sequence.accepted.clear();
  const int certain = sequence.length - start;
  pass_.lanes.push_back({branch.sequence, first_row, start, certain, branch.old_drafts,
                         std::max(0, certain - (branch.wants_logits ? 1 : 0)), branch.inputs.on_host(), branch.parents,
                         sequence.lineages, sequence.accepted_before_pass, sequence.pages,
                         sequence.state.data<float>()});
}

void Sequences::hold_pages(Sequence& sequence, int first_written, int slots) const {
  while (first_written < slots && sequence.frozen_pages * kPageTokens > first_written) {
    SharedBlock& page = sequence.pages[--sequence.frozen_pages];
    page = memory_.pages.copy_of(page.get());
  }
  while (std::ssize(sequence.pages) * kPageTokens < slots) sequence.pages.push_back(memory_.pages.take());
}

void Sequences::commit(int sequence, std::span<const int> path) {
  sequences_[sequence].accepted.append_range(path);
  sequences_[sequence].length += static_cast<int>(path.size());
}

int Sequences::truncate(int index, int length) {
  Sequence& sequence = sequences_[index];
  if (length >= sequence.length) return sequence.length;
  const int settled = sequence.length - static_cast<int>(sequence.accepted.size());
  sequence.length = memory_.rewinds() || length >= settled ? length : 0;
  sequence.accepted.resize(std::max(sequence.length - settled, 0));
  const int slots = sequence.accepted.empty() ? sequence.length : settled + sequence.accepted.back() + 1;
  sequence.pages.resize(divide_up(slots, kPageTokens));
  sequence.frozen_pages = std::min<int>(sequence.frozen_pages, sequence.pages.size());
  return sequence.length;
}

Snapshot Sequences::save(int index) {
  Sequence& sequence = sequences_[index];
  sequence.frozen_pages = divide_up(sequence.length, kPageTokens);
  return {sequence.length,
          {sequence.pages.begin(), sequence.pages.begin() + sequence.frozen_pages},
          memory_.rewinds() ? nullptr : memory_.states.copy_of(sequence.state.data())};
}

void Sequences::restore(int index, const Snapshot& snapshot) {
  Sequence& sequence = sequences_[index];
  sequence.length = snapshot.length;
  sequence.pages = snapshot.pages;
  sequence.frozen_pages = static_cast<int>(snapshot.pages.size());
  sequence.accepted.clear();
  if (snapshot.state) std::copy_n(snapshot.state.get(), memory_.states.block_bytes(), sequence.state.data());
}

}  // namespace gallop::cpu
