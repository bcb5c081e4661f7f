#pragma once

#include <ranges>
#include <span>
#include <string>
#include <string_view>

#include "chat/jinja/budget.h"
#include "tokenizer/tokenizer.h"

namespace gallop::jinja {

// A string that remembers which of its bytes are quoted: that is, came from the variables and not from the template.
class Text {
 public:
  Text() = default;
  explicit Text(std::string_view bytes, bool quoted = false) { append(bytes, quoted); }

  std::string_view view() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  std::span<const ByteRange> quoted() const { return quoted_; }

  // In these three, `part` is a view into the text that it is a part of.
  bool is_quoted(std::string_view part) const;
  Text extract(std::string_view part) const;
  Text& append_part(const Text& source, std::string_view part);

  void reserve(size_t size) { bytes_.reserve(size); }
  Text& append(const Text& other) { return append_part(other, other.view()); }
  Text& append(std::string_view bytes, bool quoted = false);

  // Marked by the filter `safe`. As in Jinja, a string added to such a one is escaped as HTML.
  bool is_markup = false;

 private:
  std::span<const ByteRange> quoted_from(size_t position) const;
  void mark_quoted(ByteRange range);

  std::basic_string<char, std::char_traits<char>, Metered<char>> bytes_;
  MeteredVector<ByteRange> quoted_;
};

// Each character as a std::string_view, for Python counts and slices by those.
inline auto characters(std::string_view text) {
  Budget::spend_on_bytes(text.size());
  return text | std::views::chunk_by([](char, char next) { return (next & 0xC0) == 0x80; }) |
         std::views::transform([](auto bytes) { return std::string_view(bytes.begin(), bytes.end()); });
}

// `rewrite(character)` gives the string that takes each character's place, and is quoted if that was.
Text rewrite_characters(const Text& text, auto rewrite) {
  Budget::spend(text.size());
  Text result;
  for (const std::string_view character : characters(text.view())) {
    result.append(rewrite(character), text.is_quoted(character));
  }
  return result;
}

}  // namespace gallop::jinja
