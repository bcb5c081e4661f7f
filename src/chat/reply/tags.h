#pragma once

#include <algorithm>
#include <initializer_list>
#include <string_view>

namespace gallop {

inline constexpr std::string_view kCallOpen = "<tool_call>";
inline constexpr std::string_view kCallClose = "</tool_call>";
inline constexpr std::string_view kResultOpen = "<tool_response>";
inline constexpr std::string_view kResultClose = "</tool_response>";
inline constexpr std::string_view kFunctionOpen = "<function=";
inline constexpr std::string_view kFunctionClose = "</function>";
inline constexpr std::string_view kParameterOpen = "<parameter=";
inline constexpr std::string_view kParameterClose = "</parameter>";
inline constexpr std::string_view kPythonTag = "<|python_tag|>";

// Both are empty for a model that does not think.
struct ThoughtTags {
  std::string_view open;
  std::string_view close;
};

enum class TagMatch { kNone, kPartial, kWhole };

// No tag holds its first byte twice. So after a mismatch, only the last byte can be the start of another.
inline TagMatch match_tag(std::string_view text, std::initializer_list<std::string_view> tags) {
  const auto* tag = std::ranges::find_if(tags, [&](std::string_view other) { return other.starts_with(text); });
  if (tag == tags.end()) return TagMatch::kNone;
  return tag->size() == text.size() ? TagMatch::kWhole : TagMatch::kPartial;
}

inline constexpr std::string_view kBlanks = " \t\r\n";

inline bool is_blank(char byte) { return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r'; }

inline std::string_view trim_front(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kBlanks), text.size()));
}

inline std::string_view trim_blanks(std::string_view text) {
  return trim_front(text.substr(0, text.find_last_not_of(kBlanks) + 1));
}

}  // namespace gallop
