#include "backend/ggml/recurrence.h"

#include <cmath>

#include "backend/ggml/versions.h"

namespace gallop::ggml {
namespace {

// The steps of all the sequences' windows, ready for the recurrence.
class Steps {
 public:
  Steps(const Builder& builder, PassNodes& inputs, const DeltaNet& op, Node rows)
      : context_(builder.context), op_(op), sequences_(inputs.list(Pass::kSequences)->ne[0]) {
    const DeltaNetParams& params = op.params;
    Node windows = builder.gather(rows, inputs.list(Pass::kWindows));
    const int64_t length = windows->ne[1] / sequences_;
    windows =
        ggml_view_3d(context_, windows, op.mixed.width, length, sequences_, windows->nb[1], length * windows->nb[1], 0);
    Node kernel = builder.as_rows(builder.weights.floats(params.convolution), params.taps);
    mixed_ = ggml_silu(context_, ggml_ssm_conv(context_, builder.transposed(windows), kernel));

    // ggml's own l2_norm keeps epsilon outside the root.
    const auto size = static_cast<float>(params.head_size);
    Node both = heads(mixed_, 0, 2 * params.key_heads, 0, mixed_->ne[1]);
    both = ggml_scale(context_, ggml_rms_norm(context_, both, params.epsilon / size), 1 / std::sqrt(size));
    unit_heads_ = ggml_reshape_3d(context_, both, both->ne[0] * both->ne[1], both->ne[2], sequences_);

    Node gates = ggml_view_2d(context_, rows, int64_t{2} * params.value_heads, rows->ne[1], rows->nb[1],
                              op.mixed.width * sizeof(float));
    gates_ = builder.gather(builder.as_rows(ggml_cont(context_, gates), params.value_heads), inputs.list(Pass::kGates));
  }

  // Runs the next `count` steps of each window. Returns a result for each, and the matrices afterwards.
  std::pair<Node, Node> run(int64_t count, Node matrices) {
    const int key_heads = op_.params.key_heads;
    Node out = gated_delta_net(context_, {heads(unit_heads_, 0, key_heads, done_, count),
                                          heads(unit_heads_, key_heads, key_heads, done_, count),
                                          heads(mixed_, 2 * key_heads, op_.params.value_heads, done_, count),
                                          next_gates(count), next_gates(count), matrices});
    done_ += count;
    Node results = ggml_view_2d(context_, out, op_.out.width, count * sequences_, out->nb[1], 0);
    return {results, ggml_view_2d(context_, out, matrices->ne[0], sequences_, matrices->nb[1], ggml_nbytes(results))};
  }

 private:
  // [size, count, steps, sequences], of a tensor of [channels, all steps, sequences].
  Node heads(Node x, int first, int count, int64_t first_step, int64_t steps) const {
    const size_t head_bytes = op_.params.head_size * sizeof(float);
    return ggml_view_4d(context_, x, op_.params.head_size, count, steps, sequences_, head_bytes, x->nb[1], x->nb[2],
                        first * head_bytes + first_step * x->nb[1]);
  }

  Node next_gates(int64_t steps) {
    const size_t row = gates_->nb[1];
    const size_t first =
        std::exchange(gate_rows_, gate_rows_ + round_up<size_t>(steps * sequences_, Pass::kGateAlignment));
    return ggml_view_4d(context_, gates_, 1, gates_->ne[0], steps, sequences_, sizeof(float), row, steps * row,
                        first * row);
  }

  ggml_context* context_;
  const DeltaNet& op_;
  int64_t sequences_;
  Node mixed_, unit_heads_, gates_;
  int64_t done_ = 0;
  size_t gate_rows_ = 0;
};

}  // namespace

Node tape_rows(const Builder& builder, const DeltaNetParams& params, Node mixed, Node alpha, Node beta) {
  ggml_context* context = builder.context;
  alpha = ggml_add(context, alpha, builder.weights.floats(params.alpha_bias));
  Node log_decay = ggml_mul(context, ggml_softplus(context, alpha), builder.weights.floats(params.decay));
  return ggml_concat(context, mixed, ggml_concat(context, log_decay, ggml_sigmoid(context, beta), 0), 0);
}

Node recur(const Builder& builder, PassNodes& inputs, const DeltaNet& op, const Recurrence& state, Node rows) {
  const Pass& pass = inputs.pass;
  Node replayed = builder.gather(state.tape, inputs.list(Pass::kReplayed));
  Node all = rows != nullptr ? ggml_concat(builder.context, replayed, rows, 1) : replayed;
  if (!pass.lists[Pass::kKept].empty()) {
    builder.scatter(state.tape, builder.gather(all, inputs.list(Pass::kKept)), inputs.list(Pass::kTapeRows));
  }

  Steps steps(builder, inputs, op, all);
  Node matrices = builder.gather(state.matrices, inputs.list(Pass::kSequences));
  Node results = nullptr;
  if (pass.advances > 0) {
    std::tie(results, matrices) = steps.run(pass.advances, matrices);
    builder.scatter(state.matrices, matrices, inputs.list(Pass::kSequences));
  }
  if (pass.drafts > 0) {
    Node drafted = steps.run(pass.drafts, matrices).first;
    results = results != nullptr ? ggml_concat(builder.context, results, drafted, 1) : drafted;
  }
  return rows != nullptr ? builder.gather(results, inputs.list(Pass::kResults)) : nullptr;
}

}  // namespace gallop::ggml
