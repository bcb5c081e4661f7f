#pragma once

#include <array>

#include "backend/ggml/sequences.h"
#include "backend/ggml/state.h"
#include "backend/ggml/weights.h"

namespace gallop::ggml {

// No op lowers to more tensors than this.
inline constexpr size_t kTensorsPerOp = 256;

// A program lowered for the passes of one shape.
struct Graph {
  ggml_context_ptr context;
  ggml_cgraph* nodes = nullptr;
  // An input that the graph turns out not to read gets no memory.
  std::array<ggml_tensor*, Pass::kLists> lists{};
  ggml_tensor* mask = nullptr;
  ggml_tensor* logits = nullptr;  // Null if no row wants any.
  ggml_tensor* features = nullptr;
};

// Asks `weights` and `state` for what it needs, so they may have new tensors to allocate afterwards.
Graph lower(const Program& program, const Pass& pass, Weights& weights, State& state);

}  // namespace gallop::ggml
