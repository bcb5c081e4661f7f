#include "backend/program.h"

#include <algorithm>
#include <ranges>

namespace gallop {
namespace {

std::vector<Value> present(std::initializer_list<std::optional<Value>> values) {
  std::vector<Value> found;
  for (const std::optional<Value>& value : values) {
    if (value) found.push_back(*value);
  }
  return found;
}

Operands operands(const Embed& op) { return {{}, {op.out}}; }
Operands operands(const Receive& op) { return {{}, {op.out}}; }
Operands operands(const Project& op) { return {present({op.input.value, op.input.gate, op.residual}), op.out}; }
Operands operands(const Attention& op) { return {{op.query, op.key, op.value}, {op.out}}; }
Operands operands(const Remember& op) { return {{op.key, op.value}, {}}; }
Operands operands(const ChainConvolution& op) { return {present({op.input, op.shifts, op.residual}), {op.out}}; }
Operands operands(const DeltaNet& op) { return {{op.mixed, op.alpha, op.beta}, {op.out}}; }
Operands operands(const Experts& op) { return {present({op.input.value, op.input.gate, op.residual}), {op.out}}; }

Operands operands(const Join& op) {
  Operands all{{}, {op.out}};
  for (const Input& part : op.parts) all.read.append_range(present({part.value, part.gate}));
  return all;
}

auto writer_of(Program& program, Value value) {
  return std::ranges::find_if(
      program.ops, [&](const Op& op) { return std::ranges::contains(operands_of(op).written, value.id, &Value::id); });
}

}  // namespace

int Rope::axis(int pair) const {
  if (interleaved) return pair < 3 * sections[pair % 3] ? pair % 3 : 0;
  return pair < sections[0] ? 0 : pair < sections[0] + sections[1] ? 1 : sections[2] > 0 ? 2 : 0;
}

Operands operands_of(const Op& op) {
  return std::visit([](const auto& each) { return operands(each); }, op);
}

std::vector<const Matrix*> matrices_of(const Op& op) {
  std::vector<const Matrix*> all;
  if (const auto* project = std::get_if<Project>(&op)) {
    for (const Matrix& matrix : project->matrices) all.push_back(&matrix);
  } else if (const auto* experts = std::get_if<Experts>(&op)) {
    const ExpertWeights& weights = experts->weights;
    all = {&weights.router, &weights.gate, &weights.down};
    if (!weights.joined_gate_up) all.push_back(&weights.up);
    if (const auto& shared = weights.shared) {
      all.insert(all.end(), {&shared->router, &shared->gate, &shared->up, &shared->down});
    }
  }
  return all;
}

bool has_state(const Op& op) { return std::holds_alternative<Attention>(op) || std::holds_alternative<DeltaNet>(op); }

std::vector<int> layers_of_ops(const Program& program) {
  std::vector<int> layers;
  for (size_t layer = 0; const Op& op : program.ops) {
    layers.push_back(static_cast<int>(layer));
    if (layer == program.layer_outputs.size()) continue;
    if (std::ranges::contains(operands_of(op).written, program.layer_outputs[layer].id, &Value::id)) ++layer;
  }
  return layers;
}

size_t attention_of(const Program& program, size_t remember) {
  const auto is_remember = [](const Op& op) { return std::holds_alternative<Remember>(op); };
  auto before = std::ranges::count_if(std::span(program.ops).first(remember), is_remember);
  size_t op = 0;
  while (!std::holds_alternative<Attention>(program.ops[op]) || before-- > 0) ++op;
  return op;
}

int start_of_tail(const Program& program, bool with_features) {
  const auto needs_every_row = [&](const Op& op) {
    if (const auto* join = std::get_if<Join>(&op)) return with_features && join->out.id == program.features->id;
    return !std::holds_alternative<Project>(op) && !std::holds_alternative<Experts>(op);
  };
  return static_cast<int>(std::ranges::find_last_if(program.ops, needs_every_row).begin() - program.ops.begin()) + 1;
}

int embedded_tokens(const Program& program) {
  const auto embeds = [](const Op& op) { return std::holds_alternative<Embed>(op); };
  return std::get<Embed>(*std::ranges::find_if(program.ops, embeds)).table.outputs();
}

Head detach_head(Program& program) {
  auto& last = std::get<Project>(program.ops.back());
  Head head{std::move(last.input.norm), std::move(last.matrices.front())};
  program.logits = last.input.value;
  program.ops.pop_back();
  return head;
}

// The Join goes as early as it can, since the ops before it must run for rows that have no logits.
FeatureRange tap(Program& program, const std::vector<Input>& parts) {
  Join join{.out = {program.values}};
  if (program.features) {
    const auto old = writer_of(program, *program.features);
    join = std::get<Join>(std::move(*old));
    program.ops.erase(old);
  } else {
    ++program.values;
  }
  const int first = join.out.width;
  for (const Input& part : parts) join.out.width += part.value.width;
  join.parts.append_range(parts);
  program.features = join.out;

  auto last = program.ops.begin();
  for (const Value value : operands(join).read) last = std::max(last, writer_of(program, value));
  program.ops.insert(std::next(last), std::move(join));
  return {first, program.features->width - first};
}

}  // namespace gallop
