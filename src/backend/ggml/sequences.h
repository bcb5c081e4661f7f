#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <queue>
#include <span>
#include <utility>
#include <vector>

#include "backend/runtime.h"

// The host's side of a pass: which cell of the cache and which row of the tape each token uses.
//
// Attention has one pool of cells for all sequences. A draft has a cell like any token, so a commit moves nothing. The
// device makes the mask itself, from a table of each cell's owner, so what a step sends does not grow with the context.
namespace gallop::ggml {

// A mask is made in floats, which take twice its room, so only this many rows at a time.
inline constexpr int64_t kMaskRows = 64;

// Which keys the queries of a layer see.
struct Sight {
  int window = 0;
  bool drafts_see_all = false;

  auto operator<=>(const Sight&) const = default;
};

struct Layout {
  int sequences = 0;
  int context = 0;
  std::vector<Sight> sights;
  bool convolves_chains = false;
  bool recurrent = false;
  int history = 0;        // The earlier tokens that a convolution reads.
  int longest_chain = 0;  // That a tape holds.

  int cells() const;
  bool has_windows() const;
  int tape_start(int sequence) const { return sequence * (history + longest_chain); }
  int zero_row() const { return tape_start(sequences); }
  int tape_gates() const { return 2 * (zero_row() + 1); }
  size_t most_indices() const;
};

// As ggml's RoPE reads them, in four runs: each row's time, row, column, and time again.
std::vector<int32_t> position_runs(std::span<const Position> positions);

// The inputs of a graph. Their lengths are rounded up to buckets, and fix its shape.
struct Pass {
  enum List {
    kPositions,  // From position_runs.
    kCells,      // For each row, where its key and value go.
    kOwners,     // For each row, its sequence.
    kIndices,    // For each row, its index in that sequence.
    kOutputs,    // The rows that get logits.
    kPrevious,   // For each row and one more, the row before it in its chain, or that one more.
    kSequences,  // For each branch.
    kReplayed,   // Rows of the tape. Followed by the pass's own rows, they are what kWindows draws from.
    kWindows,    // For each branch: the convolution's history, and the steps.
    kKept,       // The rows of the windows that the tapes get.
    kTapeRows,   // Where those go.
    // Four padded runs: the decays and betas of the steps that advance, then of the drafts. They are drawn from the
    // tape's gates, followed by the pass's own decays and its betas.
    kGates,
    kTapeGates,  // Where the last two of those runs go.
    kResults,    // For each row, its place among the results of both parts.
    kFirstMask,  // For each sight, the places in the mask where a row sees a cell that no table lists.
  };
  // Devices want a view to start at a multiple of 256 bytes.
  static constexpr int kAlignment = 64;
  static constexpr int kGateAlignment = 16;

  std::vector<std::vector<int32_t>> lists;
  int rows = 0, outputs = 0;     // Without the padding.
  int cells = 0;                 // How many of the pool's first cells attention reads.
  int advances = 0, drafts = 0;  // The steps in the two parts of a window.
  bool straight = false;         // Whether the steps are just the pass's rows, so that their gates need no list.
  // Each list that only counts upwards, with its start. A graph takes a view for it, where others cost it a copy.
  std::map<List, int> runs;

  // The stretch of the tables that has changed.
  int first_changed = 0;
  std::vector<float> owners, indices;

  std::vector<int> shape() const;
  // Where a list starts, when all are packed.
  size_t offset(size_t list) const;
  void pack(std::vector<int32_t>& packed) const;
};

class Sequences {
 public:
  static constexpr float kNoOwner = -1;

  explicit Sequences(const Layout& layout);

  // Takes it that the pass will run. Throws an Error, with nothing changed, if the context is full. A pass of no rows
  // only replays.
  Pass plan(std::span<const Branch> branches);
  void commit(int sequence, std::span<const int> path);
  // Returns how many tokens remain.
  int truncate(int sequence, int length);

  std::span<const int> cells(int sequence) const { return sequences_[sequence].cells; }
  bool awaits_replay(int sequence) const { return sequences_[sequence].unreplayed > 0; }
  // Keeps the cells of `kept` tokens, and adds others up to `length`, for the caller to fill along with the state.
  void refill(int sequence, int kept, int length);
  // The first cell and the length of each run that has been used and is now free.
  std::vector<std::pair<int, int>> free_runs() const;

 private:
  struct Sequence {
    std::vector<int> cells;  // Of the committed tokens.
    int end = 0;             // Past the highest of them.
    std::vector<int> draft_cells;
    int unreplayed = 0;  // The last committed tokens that are on the tape, and not yet in the recurrent state.
  };
  struct Row {
    int sequence, index, cell;
    Position position{};
    int parent = -1;  // The row that it follows, if that is in the pass.
    bool is_draft = false;
    bool is_old = false;  // A draft of an earlier pass, which only its children need.
  };

  void check_room(size_t tokens) const;
  int take_cell();
  void own(int sequence, int cell);
  void disown(int sequence, size_t keep);
  void release(std::vector<int>& cells, size_t keep);
  void note_change(int cell);
  void add_rows(const Branch& branch, Pass& pass);
  void plan_rows(Pass& pass) const;
  std::vector<int32_t> plan_mask(Sight sight, const Pass& pass) const;

  Layout layout_;
  std::vector<Sequence> sequences_;
  std::vector<Row> rows_;
  std::vector<float> owners_, indices_;  // For each cell.
  int first_changed_ = 0, end_changed_;
  // Lowest first, so that attention reads a short stretch of the pool.
  std::priority_queue<int, std::vector<int>, std::greater<>> released_;
  int fresh_ = 0;
};

}  // namespace gallop::ggml
