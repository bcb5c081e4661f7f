#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backend/runtime.h"

namespace gallop::cpu {

// A branch, as it lies in a pass: its certain tokens, then its new drafts.
struct Lane {
  int sequence;
  int first_row;
  int start;  // The tokens committed before this pass.
  int certain;
  int old_drafts;
  int without_logits;  // Its leading rows.
  std::span<const float> inputs;
  std::span<const int> parents;
  std::span<const uint64_t> lineages;  // For each draft, a bit for itself and for each draft above it.
  // Drafts of the sequence's last pass that are the last of the `start` tokens. A commit only notes them, and each op
  // takes them into its state here, while it has that state at hand.
  std::span<const int> accepted;
  // The cache's pages. The slot of a committed token is its position, and draft i is in slot `length() + i`.
  std::span<const int> pages;

  int length() const { return start + certain; }
  int drafts() const { return static_cast<int>(parents.size()); }
  int rows() const { return certain + drafts() - old_drafts; }
  int slot(int row) const { return row < certain ? start + row : start + row + old_drafts; }
  int row_of_draft(int draft) const { return first_row + certain + draft - old_drafts; }
};

struct Pass {
  std::vector<Lane> lanes;
  std::vector<Token> tokens;
  std::vector<int> positions;
  std::vector<int> rows_with_logits;
};

// Where each sequence stands, and which pages of the cache it holds.
class Sequences {
 public:
  Sequences(const RuntimeOptions& options, bool rewinds);

  static int page_count(const RuntimeOptions& options);

  // Counts the certain tokens as committed. Throws an Error, and changes nothing, if they do not fit in the context.
  const Pass& begin(std::span<const Branch> branches);
  void commit(int sequence, std::span<const int> path);
  int truncate(int sequence, int length);

 private:
  struct Sequence {
    int length = 0;
    std::vector<int> pages;
    std::vector<int> accepted, accepted_before_pass;
    std::vector<uint64_t> lineages;
  };

  void add_lane(const Branch& branch);
  void hold_pages(Sequence& sequence, int slots);

  int context_;
  bool rewinds_;
  std::vector<Sequence> sequences_;
  std::vector<int> free_pages_;  // A heap that gives the lowest first, so that untouched memory stays untouched.
  Pass pass_;
};

}  // namespace gallop::cpu
