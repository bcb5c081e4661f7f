#include "backend/ggml/builder.h"

#include <algorithm>
#include <array>

namespace gallop::ggml {

Node Builder::entered(Node x) const {
  ggml_build_forward_expand(nodes_, x);
  return x;
}

void Builder::scatter(Node target, Node rows, Node list) const {
  entered(ggml_set_rows(context, target, as_rows(rows, target->ne[0]), list));
}

// The allocator takes any source of a node for one that it reads.
Node Builder::beside(Node y, Node kept) const {
  Node same = ggml_reshape(context, y, y);
  same->src[1] = kept;
  return entered(same);
}

Node Builder::gated(Node gate, Node up) const {
  Node y = ggml_swiglu_split(context, gate, up);
  const bool are_products = gate->op == up->op && (gate->op == GGML_OP_MUL_MAT || gate->op == GGML_OP_MUL_MAT_ID);
  return are_products ? beside(y, gate->src[1]) : y;
}

Node Builder::output(Node x) const {
  if (x->view_src != nullptr) x = ggml_cont(context, x);
  ggml_set_output(x);
  return entered(x);
}

Node Builder::normed(Node x, const std::optional<Norm>& norm) const {
  if (!norm) return x;
  const int64_t run = std::ssize(norm->weight);
  Node runs = x->ne[0] == run ? x : as_rows(x, run);
  Node y = ggml_mul(context, ggml_rms_norm(context, runs, norm->epsilon), weights.floats(norm->weight));
  return runs == x ? y : ggml_reshape(context, y, x);
}

// With a base of 1, the divisors alone set the frequencies.
Node Builder::turned(Node heads, Node positions, const Rope& rope) const {
  Node divisors = weights.divisors(rope);
  const int pairs = static_cast<int>(rope.frequencies.size());
  if (rope.sections == decltype(rope.sections){}) {
    return ggml_rope_ext(context, heads, ggml_view_1d(context, positions, heads->ne[2], 0), divisors, 2 * pairs,
                         rope.adjacent_pairs ? GGML_ROPE_TYPE_NORMAL : GGML_ROPE_TYPE_NEOX, /*n_ctx_orig=*/0,
                         /*freq_base=*/1, /*freq_scale=*/1, /*ext_factor=*/0, rope.magnitude, 0, 0);
  }
  const auto [times, rows, columns] = rope.sections;
  std::array sections = {times, rows, columns, std::max(0, pairs - times - rows - columns)};
  return ggml_rope_multi(context, heads, positions, divisors, 2 * pairs, sections.data(),
                         rope.interleaved ? GGML_ROPE_TYPE_IMROPE : GGML_ROPE_TYPE_MROPE, /*n_ctx_orig=*/0,
                         /*freq_base=*/1, /*freq_scale=*/1, /*ext_factor=*/0, rope.magnitude, 0, 0);
}

Node Builder::hadamard(Node x, int block) const {
  Node y = ggml_mul_mat(context, weights.hadamard(block), as_rows(x, block));
  ggml_mul_mat_set_hint(y, GGML_HINT_SRC0_IS_HADAMARD);
  return ggml_reshape(context, y, x);
}

Node Builder::folded(Node x, const Fold& fold) {
  return memoize(folded_, {x, &fold}, [&] {
    Node y = x;
    if (!fold.order.empty()) {
      y = ggml_reshape(context, transposed(gather(transposed(as_rows(x, x->ne[0])), weights.indices(fold.order))), x);
    }
    return hadamard(ggml_mul(context, y, weights.floats(fold.signs)), fold.block);
  });
}

Node Builder::product(const Matrix& matrix, Node x, Node experts) {
  return product(matrix, weights.planes(matrix.tensor), x, experts);
}

Node Builder::product(const Matrix& matrix, std::span<const Node> planes, Node x, Node experts) {
  if (matrix.fold) x = folded(x, *matrix.fold);
  const auto multiply = [&](Node plane) {
    return experts ? ggml_mul_mat_id(context, plane, x, experts) : ggml_mul_mat(context, plane, x);
  };
  Node y = multiply(planes.front());
  if (planes.size() > 1) y = ggml_add(context, y, multiply(planes.back()));
  const float scale = (matrix.scales.size() == 1 ? matrix.scales.front() : 1) / static_cast<float>(planes.size());
  if (scale != 1) y = ggml_scale(context, y, scale);
  if (matrix.scales.size() > 1) {
    Node scales =
        gather(as_rows(weights.floats(matrix.scales), 1), ggml_cont_1d(context, experts, ggml_nelements(experts)));
    y = ggml_mul(context, y, ggml_reshape_3d(context, scales, 1, experts->ne[0], experts->ne[1]));
  }
  return matrix.bias.empty() ? y : ggml_add(context, y, weights.floats(matrix.bias));
}

}  // namespace gallop::ggml
