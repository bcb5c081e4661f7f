#include "picture/codecs.h"

namespace gallop::picture {

int exif_orientation(std::string_view exif) {
  constexpr uint64_t kOrientationTag = 0x112;
  constexpr uint64_t kEntryBytes = 12;
  if (exif.starts_with(kExifPrefix)) exif.remove_prefix(kExifPrefix.size());
  const bool big_endian = exif.starts_with("MM");
  const auto number = [&](uint64_t at, int size) {
    uint64_t value = 0;
    for (int i = 0; i < size && at + size <= exif.size(); ++i) {
      value = value << 8 | bytes_of(exif)[at + (big_endian ? i : size - 1 - i)];
    }
    return value;
  };
  const uint64_t directory = number(4, 4);
  for (uint64_t index = 0; index < number(directory, 2); ++index) {
    const uint64_t entry = directory + 2 + index * kEntryBytes;
    const uint64_t value = number(entry + 8, 2);
    if (number(entry, 2) == kOrientationTag && value >= 1 && value <= 8) return static_cast<int>(value);
  }
  return 1;
}

}  // namespace gallop::picture
