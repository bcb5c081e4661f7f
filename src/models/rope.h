#pragma once

#include "backend/program.h"
#include "models/metadata.h"
#include "models/model.h"
#include "models/model_reader.h"

namespace gallop {

// How positions are stretched: the file's settings under the user's overrides.
struct RopeScaling {
  enum class Kind { kLinear, kYarn };

  // Without a `default_context`, the file must state one.
  RopeScaling(const Metadata& keys, const RopeOverrides& overrides, std::optional<int> default_context = {});

  Kind kind = Kind::kLinear;
  double factor = 1;
  double frequency_base;
  int original_context;
  int context;  // How far the model can be trusted to read.
};

// With pairs split in halves, and interleaved sections if the file has any.
Rope read_rope(const ModelReader& model, const RopeScaling& scaling, int head_size);

}  // namespace gallop
