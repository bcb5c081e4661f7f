#pragma once

#include <map>
#include <optional>
#include <span>
#include <utility>

#include "backend/ggml/device.h"
#include "backend/ggml/weights.h"

namespace gallop::ggml {

// Adds norms, folds and products to a graph. A value is a tensor of [width, rows].
class Builder {
 public:
  Builder(const Graph& graph, Weights& constants)
      : context(graph.context.get()), weights(constants), nodes_(graph.nodes) {}

  Node as_rows(Node x, int64_t width) const { return ggml_reshape_2d(context, x, width, ggml_nelements(x) / width); }
  Node rows_of(Node x, int64_t first, int64_t count) const {
    return ggml_view_2d(context, x, x->ne[0], count, x->nb[1], first * x->nb[1]);
  }
  Node transposed(Node x) const { return ggml_cont(context, ggml_transpose(context, x)); }
  Node gather(Node rows, Node list) const { return ggml_get_rows(context, rows, list); }
  // Puts `x` in the graph now, so that it runs before whatever enters later. The next four do so too.
  Node entered(Node x) const;
  void scatter(Node target, Node rows, Node list) const;
  Node store(Node x, Node target) const { return entered(ggml_cpy(context, x, target)); }
  // In memory of its own that outlasts the run.
  Node output(Node x) const;
  // `y`, in other memory than `kept`. A backend fuses a run of nodes only if its result overlaps none of its inputs.
  Node beside(Node y, Node kept) const;

  // silu(gate) * up.
  Node gated(Node gate, Node up) const;
  // Of each run of a row that is as long as the norm.
  Node normed(Node x, const std::optional<Norm>& norm) const;
  // RoPE on [size, heads, rows]. `positions` has four runs: the times of all the rows, their rows, their columns, and
  // their times again.
  Node turned(Node heads, Node positions, const Rope& rope) const;
  Node hadamard(Node x, int block) const;
  // With `experts`, [used, rows], the result is [outputs, used, rows].
  Node product(const Matrix& matrix, Node x, Node experts = nullptr);
  // The same, with the mean of `planes` in the place of the matrix's tensor.
  Node product(const Matrix& matrix, std::span<const Node> planes, Node x, Node experts = nullptr);
  // Makes a row of `y` NaN if that row of `x` is not finite. A product that rounds its input to integers would hide it.
  Node spoiled_by(Node y, Node x) const {
    return ggml_add(context, y, ggml_scale(context, ggml_sum_rows(context, x), 0));
  }

  ggml_context* const context;
  Weights& weights;

 private:
  Node folded(Node x, const Fold& fold);

  ggml_cgraph* nodes_;
  std::map<std::pair<Node, const Fold*>, Node> folded_;
};

}  // namespace gallop::ggml
