#include "picture/picture.h"

#include "base/error.h"
#include "picture/codecs.h"

namespace gallop {
namespace {

struct Codec {
  picture::Header (*read_header)(std::string_view);
  void (*decode)(std::string_view, std::span<uint8_t>);
};

// By the content, since clients often declare the wrong type.
Codec codec_of(std::string_view file) {
  if (file.starts_with("\xFF\xD8\xFF")) return {picture::read_jpeg_header, picture::decode_jpeg};
  if (file.starts_with("\x89PNG")) return {picture::read_png_header, picture::decode_png};
  if (file.size() >= 12 && file.starts_with("RIFF") && file.substr(8, 4) == "WEBP") {
    return {picture::read_webp_header, picture::decode_webp};
  }
  fail("the image is not a JPEG, PNG or WebP file");
}

picture::Header checked_header(std::string_view file) {
  const picture::Header header = codec_of(file).read_header(file);
  const auto [width, height] = header.stored;
  if (width <= 0 || height <= 0) fail("the image has no pixels");
  if (header.stored.area() > kMaxPixels) {
    fail("the image has {} by {} pixels, and the limit is {} in all", width, height, kMaxPixels);
  }
  return header;
}

// How the stored pixels are read to show them upright.
struct Turn {
  explicit Turn(int orientation)
      : transposed(orientation >= 5),
        from_right(orientation == 2 || orientation == 3 || orientation >= 7),
        from_bottom(orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7) {}

  Extent shown(Extent stored) const { return transposed ? Extent{stored.height, stored.width} : stored; }

  size_t source(Extent stored, int x, int y) const {
    const size_t column = transposed ? y : x;
    const size_t row = transposed ? x : y;
    return (from_bottom ? stored.height - 1 - row : row) * stored.width +
           (from_right ? stored.width - 1 - column : column);
  }

  bool transposed, from_right, from_bottom;
};

}  // namespace

Extent measure_picture(std::string_view file) {
  const auto [stored, orientation] = checked_header(file);
  return Turn(orientation).shown(stored);
}

Picture decode_picture(std::string_view file) {
  const auto [stored, orientation] = checked_header(file);
  std::vector<uint8_t> rgba(4 * stored.area());
  codec_of(file).decode(file, rgba);

  const Turn turn(orientation);
  Picture picture{turn.shown(stored), std::vector<uint8_t>(3 * stored.area())};
  uint8_t* out = picture.rgb.data();
  for (int y = 0; y < picture.extent.height; ++y) {
    for (int x = 0; x < picture.extent.width; ++x) {
      const uint8_t* pixel = &rgba[4 * turn.source(stored, x, y)];
      for (int colour = 0; colour < 3; ++colour) *out++ = 255 - ((255 - pixel[colour]) * pixel[3] + 127) / 255;
    }
  }
  return picture;
}

}  // namespace gallop
