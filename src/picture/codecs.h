#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "picture/picture.h"

// Each format, through its library. All throw an Error for a damaged file.
namespace gallop::picture {

struct Header {
  Extent stored;
  int orientation = 1;  // As EXIF numbers them.
};

Header read_jpeg_header(std::string_view file);
Header read_png_header(std::string_view file);
Header read_webp_header(std::string_view file);

// `rgba` is zeroed, and has four bytes for each stored pixel.
void decode_jpeg(std::string_view file, std::span<uint8_t> rgba);
void decode_png(std::string_view file, std::span<uint8_t> rgba);
void decode_webp(std::string_view file, std::span<uint8_t> rgba);

// From 1 to 8. Viewers show a picture with damaged EXIF as it is stored, so that gives 1.
int exif_orientation(std::string_view exif);

inline constexpr std::string_view kExifPrefix{"Exif\0\0", 6};

inline const uint8_t* bytes_of(std::string_view file) { return reinterpret_cast<const uint8_t*>(file.data()); }

}  // namespace gallop::picture
