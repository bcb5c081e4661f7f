#pragma once

#include <optional>
#include <string>

#include "backend/networks.h"
#include "weights/gguf.h"

namespace gallop {

// Flags that replace what the file says about RoPE.
struct RopeOverrides {
  std::optional<std::string> scaling;  // "none", "linear" or "yarn".
  std::optional<double> factor;
  std::optional<double> frequency_base;
  std::optional<int> original_context;
};

struct Model {
  Program program;
  int trained_context = 0;
  int embedding_width = 0;
};

// Records the network in `file`, which must outlive the result. Throws an Error for an architecture that we lack, or
// for a file that does not hold what its architecture needs.
Model load_model(const Gguf& file, const RopeOverrides& rope = {});

// Whether the file has a multi-token prediction block, and whether it has nothing else.
bool has_mtp(const Gguf& file);
bool is_separate_mtp(const Gguf& file);

// Records that block, and taps `target` for it. Throws an Error if it was made for another model.
ChainNetwork load_mtp(const Gguf& file, Program& target, const RopeOverrides& rope = {});

}  // namespace gallop
