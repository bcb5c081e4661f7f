#include "backend/ops.h"

#include <string_view>

#include "base/error.h"

namespace gallop {
namespace {

void expect_size(std::string_view what, int64_t size, int64_t wanted) {
  if (size != wanted) fail("{} has size {}, but the rest of the model needs {}", what, size, wanted);
}

void expect_shape(const Matrix& matrix, int inputs, int outputs, int experts = 1) {
  const std::string& name = matrix.tensor.name;
  expect_size("a row of " + name, matrix.inputs(), inputs);
  expect_size("a column of " + name, matrix.outputs(), outputs);
  expect_size("the stack of experts in " + name, matrix.experts(), experts);
  if (!matrix.bias.empty()) expect_size("the bias of " + name, std::ssize(matrix.bias), outputs);
  if (!matrix.scales.empty()) expect_size("the scale of " + name, std::ssize(matrix.scales), experts);
  if (matrix.fold) expect_size("the Hadamard sign vector of " + name, std::ssize(matrix.fold->signs), inputs);
}

void check(const Input& input) {
  if (input.gate) expect_size("a gate", input.gate->width, input.value.width);
  if (input.norm && (input.norm->weight.empty() || input.value.width % input.norm->weight.size() != 0)) {
    fail("a norm has {} weights, which do not fit its input of {}", input.norm->weight.size(), input.value.width);
  }
}

void check_grouping(std::string_view what, int heads, int groups, int head_size) {
  if (groups <= 0 || heads <= 0 || heads % groups != 0) fail("{} heads cannot share {} {}", heads, groups, what);
  if (head_size <= 0 || head_size % 16 != 0) fail("the head size is {}, but must be a multiple of 16", head_size);
}

void check_cache(Value key, Value value, const AttentionParams& params) {
  check_grouping("key-value heads", params.heads, params.kv_heads, params.head_size);
  const int64_t head_size = params.head_size;
  expect_size("the key of attention", key.width, params.kv_heads * head_size);
  expect_size("the value of attention", value.width, params.kv_heads * head_size);
  for (const auto& norm : {params.query_norm, params.key_norm}) {
    if (norm) expect_size("the norm of an attention head", std::ssize(norm->weight), head_size);
  }
  if (2 * std::ssize(params.rope->frequencies) > head_size) {
    fail("RoPE turns {} values, but a head has only {}", 2 * params.rope->frequencies.size(), head_size);
  }
}

}  // namespace

Value Ops::embed(Matrix table) {
  expect_shape(table, table.inputs(), table.outputs());
  const Value out = new_value(table.inputs());
  program_.ops.emplace_back(Embed{std::move(table), out});
  return out;
}

Value Ops::receive(int width) {
  const Value out = new_value(width);
  program_.ops.emplace_back(Receive{out});
  return out;
}

Value Ops::join(std::vector<Input> parts) {
  int width = 0;
  for (const Input& part : parts) {
    check(part);
    width += part.value.width;
  }
  const Value out = new_value(width);
  program_.ops.emplace_back(Join{std::move(parts), out});
  return out;
}

Value Ops::project_add(Input input, Matrix matrix, Value residual) {
  return record_project(std::move(input), {std::move(matrix)}, residual).front();
}

Input Ops::swiglu(Input input, Matrix gate, Matrix up) {
  const auto [gated, linear] = project(std::move(input), std::move(gate), std::move(up));
  return {.value = linear, .gate = gated};
}

Input Ops::attention(Value query, Value key, Value value, AttentionParams params) {
  check_cache(key, value, params);
  expect_size("the query of attention", query.width, int64_t{params.heads} * params.head_size * (params.gated ? 2 : 1));
  const Value out = new_value(params.heads * params.head_size);
  program_.ops.emplace_back(Attention{std::move(params), query, key, value, out});
  return {out};
}

Value Ops::delta_net(Value mixed, Value alpha, Value beta, DeltaNetParams params) {
  check_grouping("key heads", params.value_heads, params.key_heads, params.head_size);
  if (params.taps < 1) fail("the delta net's convolution has {} taps", params.taps);
  const int64_t channels = (2 * int64_t{params.key_heads} + params.value_heads) * params.head_size;
  expect_size("the delta net's input", mixed.width, channels);
  expect_size("the delta net's convolution", std::ssize(params.convolution), channels * params.taps);
  expect_size("the delta net's alpha", alpha.width, params.value_heads);
  expect_size("the delta net's beta", beta.width, params.value_heads);
  expect_size("the delta net's decay", std::ssize(params.decay), params.value_heads);
  expect_size("the delta net's alpha bias", std::ssize(params.alpha_bias), params.value_heads);
  const Value out = new_value(params.value_heads * params.head_size);
  program_.ops.emplace_back(DeltaNet{std::move(params), mixed, alpha, beta, out});
  return out;
}

Value Ops::experts_add(Input input, ExpertWeights weights, Value residual) {
  check(input);
  const int width = input.value.width;
  const int experts = weights.router.outputs();
  const int hidden = weights.down.inputs();
  if (weights.used < 1 || weights.used > experts) fail("a token cannot use {} of {} experts", weights.used, experts);
  expect_shape(weights.router, width, experts);
  expect_shape(weights.gate, width, weights.joined_gate_up ? 2 * hidden : hidden, experts);
  expect_shape(weights.up, width, weights.gate.outputs(), experts);
  expect_shape(weights.down, hidden, residual.width, experts);
  if (const auto& shared = weights.shared) {
    expect_shape(shared->router, width, 1);
    expect_shape(shared->gate, width, shared->down.inputs());
    expect_shape(shared->up, width, shared->down.inputs());
    expect_shape(shared->down, shared->down.inputs(), residual.width);
  }
  const Value out = new_value(residual.width);
  program_.ops.emplace_back(Experts{std::move(input), std::move(weights), residual, out});
  return out;
}

void Ops::remember(Value key, Value value, AttentionParams params) {
  check_cache(key, value, params);
  program_.ops.emplace_back(Remember{std::move(params), key, value});
}

Value Ops::chain_convolution(ChainConvolution op) {
  const int width = op.input.width;
  if (op.group_size <= 0 || width % op.group_size != 0)
    fail("{} channels cannot form groups of {}", width, op.group_size);
  expect_size("a convolution", std::ssize(op.base), int64_t{std::max(op.taps(), 1)} * width);
  if (op.first_shift + op.taps() * op.groups() > op.shifts.width) fail("a convolution's projection is too short");
  if (op.residual) expect_size("a convolution's residual", op.residual->width, width);
  const Value out = op.out = new_value(width);
  program_.ops.emplace_back(std::move(op));
  return out;
}

Program Ops::finish(Value logits) && {
  program_.logits = logits;
  return std::move(program_);
}

std::vector<Value> Ops::record_project(Input input, std::vector<Matrix> matrices, std::optional<Value> residual) {
  check(input);
  std::vector<Value> out;
  for (const Matrix& matrix : matrices) {
    expect_shape(matrix, input.value.width, residual ? residual->width : matrix.outputs());
    out.push_back(new_value(matrix.outputs()));
  }
  program_.ops.emplace_back(Project{std::move(input), std::move(matrices), residual, out});
  return out;
}

}  // namespace gallop
