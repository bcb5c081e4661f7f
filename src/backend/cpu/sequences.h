#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backend/runtime.h"
#include "base/memory.h"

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
  // The cache's pages. The slot of a committed token is its index, and draft i is in slot `length() + i`.
  std::span<const SharedBlock> pages;
  float* state;  // Of all the recurrent layers.

  int length() const { return start + certain; }
  int drafts() const { return static_cast<int>(parents.size()); }
  int rows() const { return certain + drafts() - old_drafts; }
  int slot(int row) const { return row < certain ? start + row : start + row + old_drafts; }
  int row_of_draft(int draft) const { return first_row + certain + draft - old_drafts; }
};

struct Pass {
  std::vector<Lane> lanes;
  std::vector<Token> tokens;
  std::vector<Position> positions;
  std::vector<std::span<const float>> embeddings;  // Empty for a token of text.
  std::vector<int> rows_with_logits;
};

// Where each sequence stands, with its pages of the cache and its recurrent state.
class Sequences {
 public:
  // `memory` must outlive this.
  Sequences(const RuntimeOptions& options, const SnapshotMemory& memory);

  // Counts the certain tokens as committed. Throws an Error, and changes nothing, if they do not fit in the context.
  const Pass& begin(std::span<const Branch> branches);
  const Pass& pass() const { return pass_; }
  void commit(int sequence, std::span<const int> path);
  int truncate(int sequence, int length);

  // No accepted drafts may be waiting for a pass.
  Snapshot save(int sequence);
  void restore(int sequence, const Snapshot& snapshot);

 private:
  struct Sequence {
    int length = 0;
    std::vector<SharedBlock> pages;
    int frozen_pages = 0;  // The leading ones that have been in a snapshot, and are copied before they are written.
    Memory state;
    std::vector<int> accepted, accepted_before_pass;
    std::vector<uint64_t> lineages;
  };

  void add_lane(const Branch& branch);
  void hold_pages(Sequence& sequence, int first_written, int slots) const;

  int context_;
  const SnapshotMemory& memory_;
  std::vector<Sequence> sequences_;
  Pass pass_;
};

}  // namespace gallop::cpu
