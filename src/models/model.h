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

enum class DrafterKind { kMtp, kDflash, kDflash2, kDspark, kEagle3 };

// What the file holds, if that is a drafter and nothing else.
std::optional<DrafterKind> drafter_kind(const Gguf& file);
// Whether the file has a multi-token prediction block.
bool has_mtp(const Gguf& file);

// Each records a drafter, and taps `target` for it. It may borrow weights from there. They throw an Error for a variant
// that we lack, and for a drafter that was made for another model.
ChainNetwork load_mtp(const Gguf& file, Program& target, const RopeOverrides& rope = {});
ChainNetwork load_eagle3(const Gguf& file, Program& target);
BlockNetwork load_dflash(const Gguf& file, Program& target);  // DFlash2 and DSpark too.

}  // namespace gallop
