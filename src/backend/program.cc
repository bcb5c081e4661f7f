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
