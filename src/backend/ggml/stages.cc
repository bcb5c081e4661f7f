#include "backend/ggml/stages.h"

#include <algorithm>

namespace gallop::ggml {

Stages::Stages(const Program& program, const Placement& placement)
    : tail_(start_of_tail(program, program.features.has_value())), writers_(program.values) {
  // The host drops the rows without logits from all its values at once, so by then it must have been sent them.
  const bool cuts_at_tail = std::ranges::contains(std::span(placement).subspan(tail_), nullptr);
  for (size_t op = 0; op < program.ops.size(); ++op) {
    if (op == 0 || placement[op] != placement[op - 1] || std::cmp_equal(op, program.reading_ops) ||
        (cuts_at_tail && op == tail_)) {
      stages_.push_back({placement[op], op});
    }
    stages_.back().end = op + 1;
    const auto [read, written] = operands_of(program.ops[op]);
    for (const Value value : written) writers_[value.id] = op;
    for (const Value value : read) {
      if (writers_[value.id] < stages_.back().first) hand_over(value, stages_.size() - 1);
    }
  }
  if (program.features) hand_over(*program.features, stages_.size());
}

const Stage& Stages::writing(Value value) const {
  return *std::ranges::upper_bound(stages_, writers_[value.id], {}, &Stage::end);
}

void Stages::hand_over(Value value, size_t stage) {
  Stage& writer = stages_[&writing(value) - stages_.data()];
  auto found = std::ranges::find(writer.handovers, value.id, [](const Handover& each) { return each.value.id; });
  Handover& handover = found != writer.handovers.end() ? *found : writer.handovers.emplace_back(value);
  handover.last_stage = stage;
  if (stage == stages_.size() || stages_[stage].device == writer.device) return;
  if (!std::ranges::contains(handover.readers, stages_[stage].device))
    handover.readers.push_back(stages_[stage].device);
}

}  // namespace gallop::ggml
