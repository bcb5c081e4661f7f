#include "backend/footprint.h"

#include <algorithm>

#include "backend/runtime.h"

namespace gallop {
namespace {

size_t cached_bytes(TensorType type, size_t values) {
  return values * type_info(type).block_bytes / type_info(type).block_weights;
}

size_t file_bytes(const auto&... matrices) { return (matrices.tensor.data.size() + ...); }

Footprint experts_footprint(const ExpertWeights& all) {
  const auto& shared = all.shared;
  return {.weights = file_bytes(all.router) + (shared ? file_bytes(shared->gate, shared->up, shared->down) : 0),
          .experts = file_bytes(all.gate, all.down) + (all.joined_gate_up ? 0 : file_bytes(all.up))};
}

Footprint recurrence_footprint(const DeltaNet& op) {
  const size_t values = size_t{1} * op.params.value_heads * op.params.head_size;
  return {.state = sizeof(float) * (values * op.params.head_size + size_t{1} * (op.params.taps - 1) * op.mixed.width),
          .tape = sizeof(float) * kMaxDrafts * (op.mixed.width + 2 * values)};
}

}  // namespace

Footprint& Footprint::operator+=(const Footprint& other) {
  for (const auto part : {&Footprint::weights, &Footprint::experts, &Footprint::buffers, &Footprint::token,
                          &Footprint::state, &Footprint::tape}) {
    this->*part += other.*part;
  }
  return *this;
}

Footprint footprint_of(const Program& program, TensorType key_type, TensorType value_type) {
  // About this many values of the greatest width are alive at once, a product's rounded inputs included.
  constexpr size_t kLiveValues = 6;
  Footprint total;
  int widest = 0;
  for (const Op& op : program.ops) {
    if (const auto* project = std::get_if<Project>(&op)) {
      for (const Matrix& matrix : project->matrices) total.weights += file_bytes(matrix);
      widest = std::max(widest, project->input.value.width);
    } else if (const auto* attention = std::get_if<Attention>(&op)) {
      const size_t values = size_t{1} * attention->params.kv_heads * attention->params.head_size;
      total.token += cached_bytes(key_type, values) + cached_bytes(value_type, values);
    } else if (const auto* recurrence = std::get_if<DeltaNet>(&op)) {
      total += recurrence_footprint(*recurrence);
    } else if (const auto* experts = std::get_if<Experts>(&op)) {
      total += experts_footprint(experts->weights);
    }
  }
  const size_t features = program.features ? program.features->width : 0;
  total.buffers = sizeof(float) * kMaxPassRows * (program.logits.width + features + kLiveValues * widest);
  return total;
}

}  // namespace gallop
