#include "chat/image_marks.h"

#include <charconv>

namespace gallop {

std::string image_mark(int number) { return kMarkEdge + std::to_string(number) + kMarkEdge; }

std::optional<FoundMark> find_image_mark(std::string_view text, size_t from, int count) {
  for (size_t at = text.find(kMarkEdge, from); at != text.npos; at = text.find(kMarkEdge, at + 1)) {
    int number = -1;
    std::from_chars(text.data() + at + 1, text.data() + text.size(), number);
    const std::string mark = image_mark(number);
    if (number >= 0 && number < count && text.substr(at).starts_with(mark)) return {{at, at + mark.size(), number}};
  }
  return std::nullopt;
}

}  // namespace gallop
