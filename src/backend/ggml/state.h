#pragma once

#include <map>
#include <span>
#include <vector>

#include "backend/ggml/device.h"
#include "backend/ggml/sequences.h"
#include "backend/program.h"

namespace gallop::ggml {

struct AttentionCache {
  ggml_tensor* keys;  // A row for each cell.
  ggml_tensor* values;
};

struct Recurrence {
  ggml_tensor* matrices;  // A row for each sequence.
  ggml_tensor* tape;      // Rows of `mixed`, laid out as Layout says.
  ggml_tensor* gates;     // Two rows for each of those: the log of the decay, and beta.
};

// What the layers remember of all the sequences, on any number of devices. A snapshot does not show where each was.
class State {
 public:
  State(const Layout& layout, const RuntimeOptions& options) : layout_(layout), options_(options) {}

  // Gives an op what it needs, if anything. `store` must be allocated before a pass.
  void add(const Op& op, TensorStore& store);
  const AttentionCache& cache(const Attention& op) const { return caches_.at(&op); }
  const Recurrence& recurrence(const DeltaNet& op) const { return recurrences_.at(&op); }

  // Lets a pass read this many cells. A masked cell must still hold numbers, and clearing cells only as they are
  // reached leaves the rest of a host's pool untouched.
  void reach(int cells);
  void clear_cells(int first, int count) const;
  // Returns a sequence's recurrent layers to their start.
  void clear(int sequence) const;

  // Some bytes of a tensor, and their place in a block of a snapshot.
  struct Extent {
    ggml_tensor* tensor;
    size_t in_tensor, in_block, bytes;
  };
  // For the tokens of one page.
  std::vector<Extent> page_extents(std::span<const int> cells) const;
  std::vector<Extent> state_extents(int sequence) const;
  size_t page_bytes() const;
  size_t state_bytes() const;

 private:
  ggml_tensor* add_pool(TensorType type, const AttentionParams& params, TensorStore& store) const;

  Layout layout_;
  RuntimeOptions options_;
  std::map<const Attention*, AttentionCache> caches_;
  std::map<const DeltaNet*, Recurrence> recurrences_;
  int reached_ = 0;
};

}  // namespace gallop::ggml
