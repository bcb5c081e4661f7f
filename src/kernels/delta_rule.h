#pragma once

#include <cstddef>
#include <span>

// The gated delta rule for one head, whose state S is a square matrix in a layout of the kernel's own:
//   S *= decay;  update = beta * (value - S'key);  S += key update';  out = S'query
namespace gallop::kernels {

inline constexpr int kNoState = -1;

// One token. States are numbered: 0 is the head's own, and the others are scratch copies, for the forks of a tree.
struct DeltaStep {
  int from, to;  // `to` may be `from`, or kNoState if no token follows this one.
  float decay;
  const float* key;
  float* update;
  // Without a query, the step is a replay: it reads `update`, which an earlier run wrote, and nothing below.
  const float* query;
  const float* value;
  float beta;
  float* out;
};

// The floats of scratch for each copy. Only a strip of the state is copied at a time.
constexpr size_t delta_copy_size(int head_size) { return size_t{64} * head_size; }

// `head_size` is a multiple of 16, and `state` and `scratch` are aligned. `out` is scaled by 1 / sqrt(head_size).
void run_delta_rule(std::span<const DeltaStep> steps, int head_size, float* state, float* scratch);

}  // namespace gallop::kernels
