#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

// JPEG, PNG and WebP files as pixels.
namespace gallop {

inline constexpr int64_t kMaxPixels = int64_t{1} << 26;

struct Extent {
  int width = 0, height = 0;

  int64_t area() const { return int64_t{width} * height; }
  bool operator==(const Extent&) const = default;
};

struct Picture {
  Extent extent;
  std::vector<uint8_t> rgb;  // Row by row, from the top.
};

// What decode_picture would give, from the header alone. Throws an Error for a format that we lack, a damaged header or
// more than kMaxPixels.
Extent measure_picture(std::string_view file);
// Turned upright as its EXIF says, and laid on white. Of an animation, the first frame. Throws an Error.
Picture decode_picture(std::string_view file);

// Bicubic, and smoothed where it shrinks.
Picture resize(const Picture& picture, Extent extent);

}  // namespace gallop
