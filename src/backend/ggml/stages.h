#pragma once

#include <cstddef>
#include <vector>

#include "backend/placement.h"

namespace gallop::ggml {

// A value that leaves the stage that wrote it.
struct Handover {
  Value value;
  std::vector<DevicePtr> readers;  // Other than the writer's own place.
  size_t last_stage = 0;           // That reads it. The features last to the end.
};

// Consecutive ops in one place.
struct Stage {
  DevicePtr device;
  size_t first = 0, end = 0;
  std::vector<Handover> handovers;
};

// A program, cut where its place changes.
class Stages {
 public:
  Stages(const Program& program, const Placement& placement);

  const std::vector<Stage>& all() const { return stages_; }
  const Stage& writing(Value value) const;
  size_t tail() const { return tail_; }
  // Whether it has only the rows that get logits.
  bool is_narrow(Value value) const { return writers_[value.id] >= tail_; }

 private:
  void hand_over(Value value, size_t stage);

  size_t tail_;
  std::vector<size_t> writers_;
  std::vector<Stage> stages_;
};

}  // namespace gallop::ggml
