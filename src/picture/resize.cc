#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "picture/picture.h"

namespace gallop {
namespace {

// Catmull and Rom's cubic, which is zero from a distance of 2.
double cubic(double distance) {
  const double x = std::abs(distance);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

// What one new pixel takes from the old ones of its row.
struct Taps {
  size_t first = 0;
  std::vector<float> weights;
};

Taps taps_for(int index, int from, int to) {
  const double step = static_cast<double>(from) / to;
  const double stretch = std::max(step, 1.0);
  const double centre = (index + 0.5) * step;
  Taps taps{static_cast<size_t>(std::max(0.0, centre - 2 * stretch + 0.5))};
  for (size_t old = taps.first; old + 0.5 < std::min<double>(from, centre + 2 * stretch); ++old) {
    taps.weights.push_back(static_cast<float>(cubic((old + 0.5 - centre) / stretch)));
  }
  const float sum = std::accumulate(taps.weights.begin(), taps.weights.end(), 0.0F);
  for (float& weight : taps.weights) weight /= sum;
  return taps;
}

// Gives each row a new width, and writes it as a column. So a second call does the height.
Picture resize_rows_into_columns(const Picture& picture, int width) {
  const auto [old_width, height] = picture.extent;
  std::vector<Taps> columns(width);
  for (int x = 0; x < width; ++x) columns[x] = taps_for(x, old_width, width);
  Picture result{{height, width}, std::vector<uint8_t>(size_t{3} * height * width)};
  for (size_t y = 0; y < static_cast<size_t>(height); ++y) {
    for (size_t x = 0; x < columns.size(); ++x) {
      const uint8_t* old = &picture.rgb[3 * (y * old_width + columns[x].first)];
      std::array<float, 3> sums = {0.5F, 0.5F, 0.5F};
      for (const float weight : columns[x].weights) {
        for (float& sum : sums) sum += weight * *old++;
      }
      for (uint8_t* out = &result.rgb[3 * (x * height + y)]; const float sum : sums) {
        *out++ = static_cast<uint8_t>(std::clamp(sum, 0.0F, 255.0F));
      }
    }
  }
  return result;
}

}  // namespace

Picture resize(const Picture& picture, Extent extent) {
  return resize_rows_into_columns(resize_rows_into_columns(picture, extent.width), extent.height);
}

}  // namespace gallop
