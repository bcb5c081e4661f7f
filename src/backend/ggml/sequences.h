#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <queue>
#include <span>
#include <vector>

#include "backend/runtime.h"

// The host's side of a pass: which cell of the cache and which row of the tape each token uses.
//
// Attention has one pool of cells for all sequences, and a mask. A draft has a cell like any token, so a commit moves
// nothing.
//
// A recurrent layer runs twice in a pass, on one window of rows for each sequence. The first window holds the drafts
// accepted since the last pass and the certain tokens, and advances the state. The second holds the new drafts, and
// its state is thrown away; the window itself becomes the sequence's tape, for the next pass to replay. Each window
// opens with the convolution's history, and is padded with zeros, which leave the state as it is.
namespace gallop::ggml {

struct Layout {
  int sequences = 0;
  int context = 0;
  bool recurrent = false;
  int history = 0;  // The earlier tokens that a convolution reads.

  int cells() const;
  int tape_start(int sequence) const { return sequence * (history + kMaxDrafts); }
  int zero_row() const { return tape_start(sequences); }
};

// The inputs of a graph. Their lengths are rounded up to buckets, and fix its shape.
struct Pass {
  enum List {
    kTokens,         // For each row.
    kPositions,      // For each row.
    kCells,          // For each row, where its key and value go.
    kOutputs,        // The rows that get logits.
    kSequences,      // For each branch.
    kReplayed,       // Rows of the tape. Followed by the pass's own rows, they are what windows are drawn from.
    kAdvanceWindow,  // For each branch.
    kDraftWindow,    // For each branch.
    kTapeRows,       // Where the draft windows are kept.
    kResults,        // For each row, its place among the results of both windows.
    kLists,
  };
  using Shape = std::array<size_t, kLists + 1>;

  std::array<std::vector<int32_t>, kLists> lists;
  int cells = 0;               // How many of the pool's first cells attention reads.
  std::vector<uint16_t> mask;  // F16, `cells` for each row.
  int outputs = 0;             // Without the padding.

  Shape shape() const;
};

class Sequences {
 public:
  explicit Sequences(const Layout& layout) : layout_(layout), sequences_(layout.sequences) {}

  // Takes it that the pass will run. Throws an Error, with nothing changed, if the context is full.
  Pass plan(std::span<const Branch> branches);
  void commit(int sequence, std::span<const int> path);
  // Returns how many tokens remain.
  int truncate(int sequence, int length);

  // The cells of the tokens that the recurrent state has taken in, or with no such state of all committed ones.
  std::span<const int> settled(int sequence) const;
  // Keeps the cells of `kept` tokens, and adds others up to `length`, for the caller to fill along with the state.
  void refill(int sequence, int kept, int length);

 private:
  struct Sequence {
    std::vector<int> cells;  // Of the committed tokens.
    std::vector<int> draft_cells;
    int unreplayed = 0;  // The last committed tokens that are on the tape, and not yet in the recurrent state.
  };
  // A row attends to the first `committed` tokens of its sequence, and to the cells of its path, itself included.
  struct Row {
    Token token = 0;
    std::span<const int> committed;
    std::vector<int> path;
  };

  void check_room(size_t tokens) const;
  int take_cell();
  void release(std::vector<int>& cells, size_t keep);
  void add_rows(const Branch& branch, std::vector<Row>& rows, std::vector<int32_t>& outputs);
  void plan_attention(std::span<const Row> rows, Pass& pass) const;
  void plan_recurrence(std::span<const Branch> branches, Pass& pass);

  Layout layout_;
  std::vector<Sequence> sequences_;
  // Lowest first, so that attention reads a short stretch of the pool.
  std::priority_queue<int, std::vector<int>, std::greater<>> released_;
  int fresh_ = 0;
};

}  // namespace gallop::ggml
