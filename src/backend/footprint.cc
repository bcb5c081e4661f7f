#include "backend/footprint.h"

#include <algorithm>

#include "backend/runtime.h"

namespace gallop {
namespace {

size_t cached_bytes(TensorType type, size_t values) {
  return values * type_info(type).block_bytes / type_info(type).block_weights;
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

Footprint footprint_of(const Op& op, TensorType key_type, TensorType value_type) {
  if (const auto* recurrence = std::get_if<DeltaNet>(&op)) return recurrence_footprint(*recurrence);
  if (const auto* attention = std::get_if<Attention>(&op)) {
    const size_t values = size_t{1} * attention->params.kv_heads * attention->params.head_size;
    return {.token = cached_bytes(key_type, values) + cached_bytes(value_type, values)};
  }
  Footprint own;
  for (const Matrix* matrix : matrices_of(op)) {
    (matrix->experts() > 1 ? own.experts : own.weights) += matrix->tensor.data.size();
  }
  return own;
}

Footprint footprint_of(const Program& program, TensorType key_type, TensorType value_type) {
  // About this many values of the greatest width are alive at once, a product's rounded inputs included.
  constexpr size_t kLiveValues = 6;
  Footprint total;
  int widest = 0;
  for (const Op& op : program.ops) {
    total += footprint_of(op, key_type, value_type);
    if (const auto* project = std::get_if<Project>(&op)) widest = std::max(widest, project->input.value.width);
  }
  const size_t features = program.features ? program.features->width : 0;
  total.buffers = sizeof(float) * kMaxPassRows * (program.logits.width + features + kLiveValues * widest);
  return total;
}

}  // namespace gallop
