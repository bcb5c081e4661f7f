#include "chat/jinja/text.h"

#include <algorithm>

namespace gallop::jinja {

bool Text::is_quoted(std::string_view part) const {
  const size_t position = part.data() - bytes_.data();
  const auto ranges = quoted_from(position);
  return !ranges.empty() && ranges.front().begin <= position;
}

Text Text::extract(std::string_view part) const {
  Text result;
  result.append_part(*this, part);
  result.is_markup = is_markup;
  return result;
}

Text& Text::append_part(const Text& source, std::string_view part) {
  if (part.empty()) return *this;
  const size_t begin = part.data() - source.bytes_.data();
  const size_t end = begin + part.size();
  for (const ByteRange& range : source.quoted_from(begin)) {
    if (range.begin >= end) break;
    mark_quoted({size() + std::max(range.begin, begin) - begin, size() + std::min(range.end, end) - begin});
  }
  bytes_ += part;
  return *this;
}

Text& Text::append(std::string_view bytes, bool quoted) {
  if (quoted && !bytes.empty()) mark_quoted({size(), size() + bytes.size()});
  bytes_ += bytes;
  return *this;
}

std::span<const ByteRange> Text::quoted_from(size_t position) const {
  return {std::ranges::upper_bound(quoted_, position, {}, &ByteRange::end), quoted_.end()};
}

void Text::mark_quoted(ByteRange range) {
  if (!quoted_.empty() && quoted_.back().end == range.begin) {
    quoted_.back().end = range.end;
  } else {
    quoted_.push_back(range);
  }
}

}  // namespace gallop::jinja
