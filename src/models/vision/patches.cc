#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "kernels/elementwise.h"
#include "models/vision/vision_model.h"

namespace gallop {
namespace {

constexpr int kMaxAspect = 200;

// The table of places, stretched bilinearly over the patches, with the corners aligned.
class Places {
 public:
  Places(const VisionModel& model, Extent patches)
      : side_(model.place_side), width_(model.tower.width), patches_(patches), table_(model.places.weights()) {
    dequantize(model.places.type, model.places.data, table_);
  }

  void add(int row, int column, float* out) const {
    for (const auto [y, share_y] : neighbours(row, patches_.height)) {
      for (const auto [x, share_x] : neighbours(column, patches_.width)) {
        kernels::blend({out, width_}, 1, &table_[(y * side_ + x) * width_], share_y * share_x);
      }
    }
  }

 private:
  std::array<std::pair<int, float>, 2> neighbours(int index, int count) const {
    const double at = 1.0 * index * (side_ - 1) / std::max(1, count - 1);
    const int before = static_cast<int>(at);
    const auto beyond = static_cast<float>(at - before);
    return {{{before, 1 - beyond}, {std::min(before + 1, side_ - 1), beyond}}};
  }

  int side_;
  size_t width_;
  Extent patches_;
  std::vector<float> table_;
};

// By colour, then row, then column.
void append_pixels(const VisionModel& model, const Picture& picture, int row, int column, std::vector<float>& out) {
  const size_t side = model.patch_pixels;
  for (int colour = 0; colour < 3; ++colour) {
    for (size_t y = row * side; y < (row + 1) * side; ++y) {
      for (size_t x = column * side; x < (column + 1) * side; ++x) {
        const float value = picture.rgb[3 * (y * picture.extent.width + x) + colour];
        out.push_back((value / 255 - model.mean[colour]) / model.deviation[colour]);
      }
    }
  }
}

}  // namespace

// The order of the operations is that of the model's own preprocessor, so that ties fall the same way.
Extent VisionModel::grid_for(Extent picture, TokenLimits limits) const {
  const auto [shorter, longer] = std::minmax(picture.width, picture.height);
  if (longer > int64_t{kMaxAspect} * shorter) {
    fail("the image has {} by {} pixels, but one side may be at most {} times the other", picture.width, picture.height,
         kMaxAspect);
  }
  const double side = patch_pixels * token_patches;
  const auto area = static_cast<double>(picture.area());
  const auto grid_by = [&](const auto& tokens) {
    return Extent{static_cast<int>(tokens(picture.width)), static_cast<int>(tokens(picture.height))};
  };
  const Extent nearest = grid_by([&](int pixels) { return std::nearbyint(pixels / side); });
  if (nearest.area() > limits.most) {
    const double excess = std::sqrt(area / (limits.most * side * side));
    return grid_by([&](int pixels) { return std::max(1.0, std::floor(pixels / excess / side)); });
  }
  if (nearest.area() >= limits.least) return nearest;
  const double lack = std::sqrt(limits.least * side * side / area);
  return grid_by([&](int pixels) { return std::ceil(pixels * lack / side); });
}

// Tokens go row by row, and so do the patches of each.
vision::Patches VisionModel::cut(const Picture& picture, Extent grid) const {
  const Extent patches{grid.width * token_patches, grid.height * token_patches};
  const Picture fitted = resize(picture, {patches.width * patch_pixels, patches.height * patch_pixels});
  const Places stretched(*this, patches);
  vision::Patches result{.stream = std::vector<float>(patches.area() * tower.width)};
  result.pixels.reserve(fitted.rgb.size());
  for (int index = 0; index < patches.area(); ++index) {
    const int token = index / tower.rows_per_token();
    const int within = index % tower.rows_per_token();
    const int row = token / grid.width * token_patches + within / token_patches;
    const int column = token % grid.width * token_patches + within % token_patches;
    result.positions.push_back({0, row, column});
    append_pixels(*this, fitted, row, column, result.pixels);
    stretched.add(row, column, &result.stream[size_t{1} * index * tower.width]);
  }
  return result;
}

}  // namespace gallop
