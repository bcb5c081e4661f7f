#pragma once

#include <string_view>
#include <vector>

#include "backend/vision/tower.h"
#include "picture/picture.h"
#include "weights/gguf.h"

namespace gallop {

struct TokenLimits {
  int least = 0, most = 0;
};

// Qwen3.5's vision tower, from its projector file. A token stands for a square of patches, and a patch for a square of
// pixels.
struct VisionModel {
  static constexpr std::string_view kOpen = "<|vision_start|>", kPad = "<|image_pad|>", kClose = "<|vision_end|>";

  // Records the tower, and reads none of its matrices. `file` must outlive this. Throws an Error for another kind of
  // projector, or one whose tensors do not fit together.
  explicit VisionModel(const Gguf& file);

  // The columns and rows of tokens for a picture of this size. Throws an Error if it is only a strip.
  Extent grid_for(Extent picture, TokenLimits limits) const;
  vision::Patches cut(const Picture& picture, Extent grid) const;

  vision::Tower tower;
  int patch_pixels = 0, token_patches = 0;  // Along a side.
  std::vector<float> mean, deviation;       // Of each colour.
  Tensor places;                            // An embedding for each point of a square grid, row by row.
  int place_side = 0;
  TokenLimits default_limits;
};

}  // namespace gallop
