#pragma once

#include <map>
#include <vector>

#include "backend/ggml/builder.h"
#include "backend/ggml/sequences.h"

namespace gallop::ggml {

// A device's copy of a Pass. All its graphs read it, so a pass sends it once.
class Inputs {
 public:
  // `layout` must outlive this.
  Inputs(const Layout& layout, TensorStore& store);

  // `packed` is the pass's lists.
  void send(const Pass& pass, std::span<const int32_t> packed) const;

 private:
  friend class PassNodes;

  const Layout& layout_;
  Node lists_, owners_, indices_, zeros_;
};

// The same, as one graph sees it.
class PassNodes {
 public:
  PassNodes(const Inputs& inputs, const Pass& planned, const Builder& builder)
      : pass(planned), inputs_(inputs), builder_(builder) {}

  Node list(size_t index);
  // The rows of `x` that a list names.
  Node pick(Node x, Pass::List index);
  // F16, of [cells, rows].
  Node mask(Sight sight);

  const Pass& pass;

 private:
  struct Rows {
    int64_t first, count;
  };

  Node differences(Node table, Pass::List list_of_rows, Rows rows);
  Node mask_by_tables(Sight sight, Rows rows);

  const Inputs& inputs_;
  const Builder& builder_;
  std::map<size_t, Node> lists_;
  std::map<Sight, Node> masks_;
};

}  // namespace gallop::ggml
