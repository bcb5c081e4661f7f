#include "backend/ggml/recurrence.h"

#include <cmath>

#include "backend/ggml/versions.h"

// On a GPU each node is a launch, however little it does, so views take the place of copies wherever they can.
namespace gallop::ggml {
namespace {

struct Gates {
  Node log_decay, beta;  // Of [heads, steps of all the sequences].
};

// The steps of all the sequences' windows, ready for the recurrence.
class Steps {
 public:
  // Draws the windows from `rows`, and leaves the end of each on its tape.
  Steps(const Builder& builder, PassNodes& inputs, const DeltaNet& op, const Recurrence& state, Node rows)
      : builder_(builder),
        context_(builder.context),
        inputs_(inputs),
        op_(op),
        sequences_(std::ssize(inputs.pass.lists[Pass::kSequences])),
        stored_(state.matrices),
        matrices_(inputs.pick(stored_, Pass::kSequences)) {
    const DeltaNetParams& params = op.params;
    Node windows = inputs.pick(rows, Pass::kWindows);
    builder.scatter(state.tape, inputs.pick(windows, Pass::kKept), inputs.list(Pass::kTapeRows));
    windows = ggml_reshape_3d(context_, windows, op.mixed.width, windows->ne[1] / sequences_, sequences_);
    Node kernel = builder.as_rows(builder.weights.floats(params.convolution), params.taps);
    mixed_ = ggml_silu(context_, ggml_ssm_conv(context_, builder.transposed(windows), kernel));

    // ggml's own l2_norm keeps epsilon outside the root.
    const auto size = static_cast<float>(params.head_size);
    Node both = heads(mixed_, 0, 2 * params.key_heads, 0, mixed_->ne[1]);
    both = ggml_scale(context_, ggml_rms_norm(context_, both, params.epsilon / size), 1 / std::sqrt(size));
    unit_heads_ = ggml_reshape_3d(context_, both, both->ne[0] * both->ne[1], both->ne[2], sequences_);
  }

  // Both return a result for each step. The first part must run first.
  Node advance(Gates gates) {
    Node results = run(gates, 0, inputs_.pass.advances);
    if (inputs_.pass.runs.contains(Pass::kSequences)) {
      matrices_ = builder_.store(matrices_, inputs_.pick(stored_, Pass::kSequences));
    } else {
      builder_.scatter(stored_, matrices_, inputs_.list(Pass::kSequences));
    }
    return results;
  }
  Node draft(Gates gates) { return run(gates, inputs_.pass.advances, inputs_.pass.drafts); }

 private:
  Node run(Gates gates, int64_t first, int64_t count) {
    const int key_heads = op_.params.key_heads, value_heads = op_.params.value_heads;
    const auto by_head = [&](Node x) { return ggml_reshape_4d(context_, x, 1, value_heads, count, sequences_); };
    Node out = gated_delta_net(context_, {heads(unit_heads_, 0, key_heads, first, count),
                                          heads(unit_heads_, key_heads, key_heads, first, count),
                                          heads(mixed_, 2 * key_heads, value_heads, first, count),
                                          by_head(gates.log_decay), by_head(gates.beta), matrices_});
    Node results = builder_.rows_of(out, 0, count * sequences_);
    matrices_ = ggml_view_2d(context_, out, stored_->ne[0], sequences_, stored_->nb[1], ggml_nbytes(results));
    return results;
  }

  // [size, count, steps, sequences], of a tensor of [channels, all steps, sequences].
  Node heads(Node x, int first, int count, int64_t first_step, int64_t steps) const {
    const size_t head_bytes = op_.params.head_size * sizeof(float);
    return ggml_view_4d(context_, x, op_.params.head_size, count, steps, sequences_, head_bytes, x->nb[1], x->nb[2],
                        first * head_bytes + first_step * x->nb[1]);
  }

  const Builder& builder_;
  ggml_context* context_;
  PassNodes& inputs_;
  const DeltaNet& op_;
  int64_t sequences_;
  Node stored_, matrices_, mixed_, unit_heads_;
};

// Draws the gates of both parts from `all`, and leaves those of the drafts on the tape.
std::pair<Gates, Gates> draw_gates(const Builder& builder, PassNodes& inputs, const Recurrence& state, Node all) {
  const Pass& pass = inputs.pass;
  Node drawn = builder.gather(all, inputs.list(Pass::kGates));
  const int64_t of_drafts = std::ssize(pass.lists[Pass::kTapeGates]), of_advances = drawn->ne[1] - of_drafts;
  if (of_drafts > 0) {
    builder.scatter(state.gates, builder.rows_of(drawn, of_advances, of_drafts), inputs.list(Pass::kTapeGates));
  }
  const auto part = [&](int64_t first, int64_t rows, int64_t steps) {
    const int64_t count = steps * std::ssize(pass.lists[Pass::kSequences]);
    return Gates{builder.rows_of(drawn, first, count), builder.rows_of(drawn, first + rows / 2, count)};
  };
  return {part(0, of_advances, pass.advances), part(of_advances, of_drafts, pass.drafts)};
}

}  // namespace

Node recur(const Builder& builder, PassNodes& inputs, const DeltaNet& op, const Recurrence& state, RecurrentRows rows) {
  ggml_context* context = builder.context;
  const Pass& pass = inputs.pass;
  const auto stacked = [&](Node above, Node below) { return above ? ggml_concat(context, above, below, 1) : below; };
  Steps steps(builder, inputs, op, state, stacked(inputs.pick(state.tape, Pass::kReplayed), rows.mixed));
  Node alpha = ggml_add(context, rows.alpha, builder.weights.floats(op.params.alpha_bias));
  const Gates own{ggml_mul(context, ggml_softplus(context, alpha), builder.weights.floats(op.params.decay)),
                  ggml_sigmoid(context, rows.beta)};
  if (pass.straight) return steps.advance(own);

  const auto [advancing, drafting] =
      draw_gates(builder, inputs, state, stacked(state.gates, stacked(own.log_decay, own.beta)));
  Node results = pass.advances > 0 ? steps.advance(advancing) : nullptr;
  if (pass.drafts > 0) results = stacked(results, steps.draft(drafting));
  return inputs.pick(results, Pass::kResults);
}

void replay(const Builder& builder, PassNodes& inputs, const DeltaNet& op, const Recurrence& state) {
  Steps(builder, inputs, op, state, inputs.pick(state.tape, Pass::kReplayed))
      .advance(draw_gates(builder, inputs, state, state.gates).first);
}

}  // namespace gallop::ggml
