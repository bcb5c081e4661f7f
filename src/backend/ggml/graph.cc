#include "backend/ggml/graph.h"

#include <cmath>
#include <map>
#include <tuple>
#include <utility>
#include <variant>

#include "base/error.h"

namespace gallop::ggml {
namespace {

using Node = ggml_tensor*;

constexpr int kValueRotation = 64;

// A quantised cache holds its heads rotated, which spreads each large value over a whole block.
bool is_rotated(Node pool, int head_size) { return ggml_is_quantized(pool->type) && head_size % kValueRotation == 0; }

// Turns each op into ggml's. A Value is a tensor of [width, rows].
class Lowering {
 public:
  Lowering(Graph& graph, Weights& weights, State& state)
      : graph_(graph), context_(graph.context.get()), weights_(weights), state_(state) {}

  Node value(Value handle) const { return values_.at(handle.id); }

  // From here on, values have only the rows that get logits.
  void keep_output_rows(const Project& head) {
    for (const auto& handle : {std::optional(head.input.value), head.input.gate, head.residual}) {
      if (handle) values_[handle->id] = gather(value(*handle), Pass::kOutputs);
    }
  }

  void operator()(const Embed& op) {
    const Matrix& table = op.table;
    Node x = finish(table, mean_of_planes(table, [&](Node plane) { return gather(plane, Pass::kTokens); }));
    if (table.fold) x = ggml_mul(context_, hadamard(x, table.fold->block), weights_.floats(table.fold->signs));
    values_[op.out.id] = x;
  }

  void operator()(const Join& op) {
    Node joined = read(op.parts.front());
    for (const Input& part : std::span(op.parts).subspan(1)) joined = ggml_concat(context_, joined, read(part), 0);
    values_[op.out.id] = ggml_cont(context_, joined);
  }

  // Receive, Remember and ChainConvolution.
  void operator()(const auto& /*op*/) { fail("a trained drafter cannot run on ggml"); }

  void operator()(const Project& op) {
    Node x = read(op.input);
    for (size_t i = 0; i < op.matrices.size(); ++i) {
      Node y = product(op.matrices[i], x);
      values_[op.out[i].id] = op.residual ? ggml_add(context_, y, value(*op.residual)) : y;
    }
  }

  void operator()(const Attention& op) {
    const AttentionParams& params = op.params;
    const int size = params.head_size;
    const auto [keys, values] = state_.cache(op);
    Node query = position(heads(op.query, params.heads, size), params.query_norm, *params.rope);
    Node key = position(heads(op.key, params.kv_heads, size), params.key_norm, *params.rope);
    if (is_rotated(keys, size)) {
      query = hadamard(query, size & -size);
      key = hadamard(key, size & -size);
    }
    const bool rotate_values = is_rotated(values, size);
    scatter(keys, key, Pass::kCells);
    scatter(values, rotate_values ? hadamard(value(op.value), kValueRotation) : value(op.value), Pass::kCells);

    Node out = ggml_flash_attn_ext(context_, ggml_permute(context_, query, 0, 2, 1, 3), cells(keys, params),
                                   cells(values, params), graph_.mask, 1 / std::sqrt(static_cast<float>(size)), 0, 0);
    ggml_flash_attn_ext_set_prec(out, GGML_PREC_F32);
    if (rotate_values) out = hadamard(out, kValueRotation);
    if (params.gated) {
      Node gates = ggml_cont(context_, heads(op.query, params.heads, size, size));
      out = ggml_mul(context_, out, ggml_sigmoid(context_, gates));
    }
    values_[op.out.id] = as_rows(out, op.out.width);
  }

  // sequences.h explains the two windows.
  void operator()(const DeltaNet& op) {
    const auto [stored, tape] = state_.recurrence(op);
    Node rows = ggml_concat(context_, gather(tape, Pass::kReplayed), tape_rows(op), 1);
    const int64_t history = (op.params.taps - 1) * length(Pass::kSequences);
    Node matrices = gather(stored, Pass::kSequences);
    Node results = nullptr;
    if (length(Pass::kAdvanceWindow) > history) {
      std::tie(results, matrices) = recur(op, gather(rows, Pass::kAdvanceWindow), matrices);
      scatter(stored, matrices, Pass::kSequences);
    }
    if (length(Pass::kDraftWindow) > 0) {
      Node window = gather(rows, Pass::kDraftWindow);
      scatter(tape, window, Pass::kTapeRows);
      if (length(Pass::kDraftWindow) > history) {
        Node drafted = recur(op, window, matrices).first;
        results = results ? ggml_concat(context_, results, drafted, 1) : drafted;
      }
    }
    values_[op.out.id] = gather(results, Pass::kResults);
  }

  void operator()(const Experts& op) {
    const ExpertWeights& experts = op.weights;
    Node x = read(op.input);
    const int64_t rows = x->ne[1];
    Node scores = product(experts.router, x);
    Node chosen = ggml_cont(context_, ggml_argsort_top_k(context_, scores, experts.used));
    Node top_scores = ggml_get_rows(context_, ggml_reshape_3d(context_, scores, 1, scores->ne[0], rows), chosen);
    Node shares = ggml_soft_max(context_, ggml_reshape_3d(context_, top_scores, experts.used, 1, rows));

    Node each = ggml_reshape_3d(context_, x, x->ne[0], 1, rows);
    Node gate = product(experts.gate, each, chosen);
    Node hidden = experts.joined_gate_up ? ggml_swiglu(context_, gate)
                                         : ggml_swiglu_split(context_, gate, product(experts.up, each, chosen));
    Node weighted = ggml_mul(context_, transposed(product(experts.down, hidden, chosen)), shares);
    Node out = ggml_add(context_, as_rows(ggml_sum_rows(context_, weighted), op.out.width), value(op.residual));
    if (experts.shared) out = ggml_add(context_, out, shared_expert(*experts.shared, x));
    values_[op.out.id] = out;
  }

 private:
  int64_t length(Pass::List list) const { return graph_.lists[list]->ne[0]; }
  Node gather(Node rows, Pass::List list) { return ggml_get_rows(context_, rows, graph_.lists[list]); }
  Node as_rows(Node x, int64_t width) { return ggml_reshape_2d(context_, x, width, ggml_nelements(x) / width); }
  Node transposed(Node x) { return ggml_cont(context_, ggml_transpose(context_, x)); }

  // Enters the graph at once, so that it runs before whatever reads `target` later.
  void scatter(Node target, Node rows, Pass::List list) {
    Node written = ggml_set_rows(context_, target, as_rows(rows, target->ne[0]), graph_.lists[list]);
    ggml_build_forward_expand(graph_.nodes, written);
  }

  Node rms_norm(Node x, const Norm& norm) {
    return ggml_mul(context_, ggml_rms_norm(context_, x, norm.epsilon), weights_.floats(norm.weight));
  }

  Node read(const Input& input) {
    Node x = value(input.value);
    if (input.norm) x = as_rows(rms_norm(as_rows(x, std::ssize(input.norm->weight)), *input.norm), input.value.width);
    return input.gate ? ggml_swiglu_split(context_, value(*input.gate), x) : x;
  }

  Node hadamard(Node x, int block) {
    Node turned = ggml_mul_mat(context_, weights_.hadamard(block), as_rows(x, block));
    ggml_mul_mat_set_hint(turned, GGML_HINT_SRC0_IS_HADAMARD);
    return ggml_reshape(context_, turned, x);
  }

  Node folded(Node x, const Fold& fold) {
    return memoize(folded_, {x, &fold}, [&] {
      Node y = x;
      if (!fold.order.empty()) {
        Node moved = ggml_get_rows(context_, transposed(as_rows(x, x->ne[0])), weights_.indices(fold.order));
        y = ggml_reshape(context_, transposed(moved), x);
      }
      return hadamard(ggml_mul(context_, y, weights_.floats(fold.signs)), fold.block);
    });
  }

  template <class Use>
  Node mean_of_planes(const Matrix& matrix, Use use) {
    const std::vector<Node>& planes = weights_.planes(matrix.tensor);
    if (planes.size() == 1) return use(planes[0]);
    return ggml_scale(context_, ggml_add(context_, use(planes[0]), use(planes[1])), 0.5f);
  }

  // Applies the scale and the bias.
  Node finish(const Matrix& matrix, Node y, Node experts = nullptr) {
    if (matrix.scales.size() == 1) {
      y = ggml_scale(context_, y, matrix.scales.front());
    } else if (!matrix.scales.empty()) {
      Node all = as_rows(weights_.floats(matrix.scales), 1);
      Node scales = ggml_get_rows(context_, all, as_rows(experts, ggml_nelements(experts)));
      y = ggml_mul(context_, y, ggml_reshape_3d(context_, scales, 1, experts->ne[0], experts->ne[1]));
    }
    return matrix.bias.empty() ? y : ggml_add(context_, y, weights_.floats(matrix.bias));
  }

  // With `experts`, [used, rows], the result is [outputs, used, rows].
  Node product(const Matrix& matrix, Node x, Node experts = nullptr) {
    if (matrix.fold) x = folded(x, *matrix.fold);
    const auto multiply = [&](Node plane) {
      return experts ? ggml_mul_mat_id(context_, plane, x, experts) : ggml_mul_mat(context_, plane, x);
    };
    return finish(matrix, mean_of_planes(matrix, multiply), experts);
  }

  Node shared_expert(const SharedExpert& expert, Node x) {
    Node hidden = ggml_swiglu_split(context_, product(expert.gate, x), product(expert.up, x));
    return ggml_mul(context_, product(expert.down, hidden), ggml_sigmoid(context_, product(expert.router, x)));
  }

  // [size, count, rows]: `size` values from `offset` in each head's share of a row.
  Node heads(Value handle, int count, int size, int offset = 0) {
    Node x = value(handle);
    return ggml_view_3d(context_, x, size, count, x->ne[1], x->nb[1] / count, x->nb[1], offset * sizeof(float));
  }

  Node position(Node x, const std::optional<Norm>& norm, const Rope& rope) {
    const int turned = 2 * static_cast<int>(rope.frequencies.size());
    // With a base of 1, the divisors alone set the frequencies.
    return ggml_rope_ext(context_, norm ? rms_norm(x, *norm) : x, graph_.lists[Pass::kPositions],
                         weights_.divisors(rope), turned,
                         rope.adjacent_pairs ? GGML_ROPE_TYPE_NORMAL : GGML_ROPE_TYPE_NEOX, /*n_ctx_orig=*/0,
                         /*freq_base=*/1, /*freq_scale=*/1, /*ext_factor=*/0, rope.magnitude, 0, 0);
  }

  // [size, cells, heads].
  Node cells(Node pool, const AttentionParams& params) {
    return ggml_view_3d(context_, pool, params.head_size, graph_.mask->ne[0], params.kv_heads, pool->nb[1],
                        pool->nb[1] / params.kv_heads, 0);
  }

  Node tape_rows(const DeltaNet& op) {
    Node alpha = ggml_add(context_, value(op.alpha), weights_.floats(op.params.alpha_bias));
    Node log_decay = ggml_mul(context_, ggml_softplus(context_, alpha), weights_.floats(op.params.decay));
    Node gates = ggml_concat(context_, log_decay, ggml_sigmoid(context_, value(op.beta)), 0);
    return ggml_concat(context_, value(op.mixed), gates, 0);
  }

  // [channels, steps, sequences], from a window of tape rows for each sequence.
  Node convolve(const DeltaNet& op, Node windows) {
    Node mixed = ggml_view_3d(context_, windows, op.mixed.width, windows->ne[1], windows->ne[2], windows->nb[1],
                              windows->nb[2], 0);
    Node kernel = as_rows(weights_.floats(op.params.convolution), op.params.taps);
    return ggml_silu(context_, ggml_ssm_conv(context_, transposed(mixed), kernel));
  }

  // Runs the recurrence over each sequence's window. Returns a result for each step, and the matrices afterwards.
  std::pair<Node, Node> recur(const DeltaNet& op, Node rows, Node matrices) {
    const DeltaNetParams& params = op.params;
    const int size = params.head_size;
    const int64_t sequences = matrices->ne[1];
    Node windows = ggml_reshape_3d(context_, rows, rows->ne[0], rows->ne[1] / sequences, sequences);
    Node mixed = convolve(op, windows);
    const int64_t steps = mixed->ne[1];

    const auto part = [&](Node x, int64_t first, int width, int count) {
      const size_t skipped = (x->ne[1] - steps) * x->nb[1] + first * sizeof(float);
      return ggml_view_4d(context_, x, width, count, steps, sequences, width * sizeof(float), x->nb[1], x->nb[2],
                          skipped);
    };
    // ggml's own l2_norm keeps epsilon outside the root.
    const auto unit_heads = [&](int first) {
      Node normed = ggml_rms_norm(context_, part(mixed, first, size, params.key_heads), params.epsilon / size);
      return ggml_scale(context_, normed, 1 / std::sqrt(static_cast<float>(size)));
    };
    const auto gates = [&](int first) { return ggml_cont(context_, part(windows, first, 1, params.value_heads)); };
    const int key_width = params.key_heads * size;
    Node out = ggml_gated_delta_net(context_, unit_heads(0), unit_heads(key_width),
                                    part(mixed, 2 * key_width, size, params.value_heads), gates(op.mixed.width),
                                    gates(op.mixed.width + params.value_heads),
                                    ggml_reshape_3d(context_, matrices, matrices->ne[0], 1, sequences));
    Node results = ggml_view_2d(context_, out, op.out.width, steps * sequences, out->nb[1], 0);
    return {results, ggml_view_2d(context_, out, matrices->ne[0], sequences, matrices->nb[1], ggml_nbytes(results))};
  }

  Graph& graph_;
  ggml_context* context_;
  Weights& weights_;
  State& state_;
  std::map<int, Node> values_;
  std::map<std::pair<Node, const Fold*>, Node> folded_;
};

Graph make_inputs(const Pass& pass, size_t most_tensors) {
  Graph graph{make_context(most_tensors, ggml_graph_overhead_custom(most_tensors, false))};
  ggml_context* context = graph.context.get();
  graph.nodes = ggml_new_graph_custom(context, most_tensors, false);
  for (int list = 0; list < Pass::kLists; ++list) {
    graph.lists[list] = ggml_new_tensor_1d(context, GGML_TYPE_I32, std::ssize(pass.lists[list]));
    ggml_set_input(graph.lists[list]);
  }
  graph.mask = ggml_new_tensor_2d(context, GGML_TYPE_F16, pass.cells, std::ssize(pass.lists[Pass::kTokens]));
  ggml_set_input(graph.mask);
  return graph;
}

}  // namespace

Graph lower(const Program& program, const Pass& pass, Weights& weights, State& state) {
  Graph graph = make_inputs(pass, kTensorsPerOp * program.ops.size());
  Lowering lowering(graph, weights, state);
  for (const Op& op : std::span(program.ops).first(program.ops.size() - 1)) std::visit(lowering, op);
  const auto output = [&](Value value) {
    Node node = lowering.value(value);
    ggml_set_output(node);
    ggml_build_forward_expand(graph.nodes, node);
    return node;
  };
  if (program.features) graph.features = output(*program.features);
  if (pass.outputs == 0) return graph;

  const auto& head = std::get<Project>(program.ops.back());
  lowering.keep_output_rows(head);
  lowering(head);
  graph.logits = output(program.logits);
  return graph;
}

}  // namespace gallop::ggml
