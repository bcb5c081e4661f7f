#include "backend/ggml/lowering.h"

#include <algorithm>
#include <cmath>
#include <variant>

#include "backend/ggml/recurrence.h"
#include "backend/ggml/versions.h"

namespace gallop::ggml {
namespace {

constexpr int kValueRotation = 64;

// A quantised cache holds its heads rotated, which spreads each large value over a whole block.
bool is_rotated(Node pool, int64_t head_size) {
  return ggml_is_quantized(pool->type) && head_size % kValueRotation == 0;
}

}  // namespace

size_t most_tensors(std::span<const Op> ops) {
  size_t count = 512 + 64 * ops.size();
  for (const Op& op : ops) {
    if (const auto* experts = std::get_if<Experts>(&op)) count += size_t{2} * experts->weights.used;
  }
  return count;
}

void Lowering::lower(size_t op) {
  op_ = op;
  std::visit([&](const auto& each) { add(each); }, program_.ops[op]);
}

void Lowering::narrow(Value handle) {
  values_[handle.id] = builder_.gather(value(handle), inputs_.list(Pass::kOutputs));
}

Node Lowering::value(Value handle) {
  return memoize(values_, handle.id, [&] { return import_(handle); });
}

Node Lowering::read(const Input& input) {
  Node x = builder_.normed(value(input.value), input.norm);
  return input.gate ? builder_.gated(value(*input.gate), x) : x;
}

void Lowering::add(const Join& op) {
  Node joined = read(op.parts.front());
  for (const Input& part : std::span(op.parts).subspan(1)) joined = ggml_concat(context_, joined, read(part), 0);
  values_[op.out.id] = joined;
}

void Lowering::add(const Project& op) {
  Node x = read(op.input);
  for (size_t i = 0; i < op.matrices.size(); ++i) {
    Node y = builder_.product(op.matrices[i], x);
    if (op.out[i].id == program_.logits.id) y = builder_.spoiled_by(y, x);
    values_[op.out[i].id] = op.residual ? ggml_add(context_, y, value(*op.residual)) : y;
  }
}

// [size, count, rows]: `size` values from `offset` in each head's share of a row.
Node Lowering::heads(Value handle, int count, int size, int offset) {
  Node x = value(handle);
  return ggml_view_3d(context_, x, size, count, x->ne[1], x->nb[1] / count, x->nb[1], offset * sizeof(float));
}

// Makes the heads of a query or a key ready to meet the keys in `pool`.
Node Lowering::position(Node x, const std::optional<Norm>& norm, const Rope& rope, Node pool) {
  x = builder_.turned(builder_.normed(x, norm), inputs_.list(Pass::kPositions), rope);
  const int size = static_cast<int>(x->ne[0]);
  return is_rotated(pool, size) ? builder_.hadamard(x, size & -size) : x;
}

void Lowering::remember(const Attention& owner, Value key, Value value_handle) {
  const AttentionParams& params = owner.params;
  const auto [keys, values] = state_.cache(owner);
  Node places = inputs_.list(Pass::kCells);
  builder_.scatter(keys, position(heads(key, params.kv_heads, params.head_size), params.key_norm, *params.rope, keys),
                   places);
  Node rows = value(value_handle);
  builder_.scatter(values, is_rotated(values, params.head_size) ? builder_.hadamard(rows, kValueRotation) : rows,
                   places);
}

// [size, cells, heads].
Node Lowering::cells(Node pool, const AttentionParams& params) const {
  return ggml_view_3d(context_, pool, params.head_size, inputs_.pass.cells, params.kv_heads, pool->nb[1],
                      pool->nb[1] / params.kv_heads, 0);
}

void Lowering::add(const Attention& op) {
  const AttentionParams& params = op.params;
  const int size = params.head_size;
  const auto [keys, values] = state_.cache(op);
  remember(op, op.key, op.value);
  Node query = position(heads(op.query, params.heads, size), params.query_norm, *params.rope, keys);
  Node out = ggml_flash_attn_ext(context_, ggml_permute(context_, query, 0, 2, 1, 3), cells(keys, params),
                                 cells(values, params), inputs_.mask({params.window, params.drafts_see_all}),
                                 1 / std::sqrt(static_cast<float>(size)), 0, 0);
  accumulate_in_f32(out);
  if (is_rotated(values, size)) out = builder_.hadamard(out, kValueRotation);
  if (params.gated) {
    out =
        ggml_mul(context_, out, ggml_sigmoid(context_, ggml_cont(context_, heads(op.query, params.heads, size, size))));
  }
  values_[op.out.id] = builder_.as_rows(out, op.out.width);
}

void Lowering::add(const Remember& op) {
  remember(std::get<Attention>(program_.ops[attention_of(program_, op_)]), op.key, op.value);
}

void Lowering::add(const ChainConvolution& op) {
  Node shifts = value(op.shifts);
  const int64_t rows = shifts->ne[1];
  Node earlier = ggml_pad(context_, value(op.input), 0, 1, 0, 0);
  Node out = op.residual ? value(*op.residual) : nullptr;
  for (int tap = 0; tap < op.taps(); ++tap) {
    if (tap > 0) earlier = builder_.gather(earlier, inputs_.list(Pass::kPrevious));
    Node shift = ggml_view_3d(context_, shifts, 1, op.groups(), rows, sizeof(float), shifts->nb[1],
                              (op.first_shift + tap * op.groups()) * sizeof(float));
    Node base = ggml_view_2d(context_, builder_.weights.floats(op.base), op.group_size, op.groups(),
                             op.group_size * sizeof(float), tap * earlier->nb[1]);
    Node factors = ggml_repeat_4d(context_, ggml_cont(context_, shift), op.group_size, op.groups(), rows, 1);
    Node term = ggml_mul(context_, builder_.as_rows(ggml_add(context_, factors, base), op.out.width),
                         builder_.rows_of(earlier, 0, rows));
    out = out != nullptr ? ggml_add(context_, term, out) : term;
  }
  values_[op.out.id] = out;
}

void Lowering::add(const DeltaNet& op) {
  values_[op.out.id] =
      recur(builder_, inputs_, op, state_.recurrence(op), {value(op.mixed), value(op.alpha), value(op.beta)});
}

// The choice of experts and the sum of their results are each a run of nodes that backends have one kernel for.
void Lowering::add(const Experts& op) {
  const ExpertWeights& experts = op.weights;
  Node x = read(op.input);
  const int64_t rows = x->ne[1];
  Node scores = builder_.product(experts.router, x);
  Node chosen = ggml_argsort_top_k(context_, scores, experts.used);
  Node top_scores = builder_.gather(ggml_reshape_3d(context_, scores, 1, scores->ne[0], rows), chosen);
  Node shares = ggml_soft_max(context_, builder_.as_rows(top_scores, experts.used));
  shares = builder_.beside(ggml_reshape(context_, shares, top_scores), scores);

  Node each = ggml_reshape_3d(context_, x, x->ne[0], 1, rows);
  Node gate = builder_.product(experts.gate, each, chosen);
  Node hidden = experts.joined_gate_up ? ggml_swiglu(context_, gate)
                                       : builder_.gated(gate, builder_.product(experts.up, each, chosen));
  Node weighted = ggml_mul(context_, builder_.product(experts.down, hidden, chosen), shares);
  std::vector<Node> terms;
  terms.reserve(experts.used);
  for (int expert = 0; expert < experts.used; ++expert) {
    terms.push_back(builder_.entered(
        ggml_view_2d(context_, weighted, op.out.width, rows, weighted->nb[2], expert * weighted->nb[1])));
  }
  Node sum = std::ranges::fold_left(std::span(terms).subspan(1), terms.front(), std::bind_front(ggml_add, context_));
  Node out = ggml_add(context_, builder_.beside(sum, shares), value(op.residual));
  if (const auto& shared = experts.shared) {
    hidden = builder_.gated(builder_.product(shared->gate, x), builder_.product(shared->up, x));
    Node weight = ggml_sigmoid(context_, builder_.product(shared->router, x));
    out = ggml_add(context_, out, ggml_mul(context_, builder_.product(shared->down, hidden), weight));
  }
  values_[op.out.id] = out;
}

}  // namespace gallop::ggml
