#include "weights/names.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <format>
#include <ranges>

#include "base/text.h"

namespace gallop {

int leading_number(std::string_view text) {
  int number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

bool is_contained_path(std::string_view path) {
  if (path.empty() || path.contains('\\') || escape_controls(path) != path) return false;
  if (std::filesystem::path(path).has_root_name()) return false;  // Such as C:, on Windows.
  return std::ranges::none_of(std::views::split(path, '/'), [](auto characters) {
    const std::string_view part(characters);
    return part.empty() || part == "." || part == "..";
  });
}

std::string to_upper(std::string_view text) {
  std::string upper(text);
  std::ranges::transform(upper, upper.begin(), [](char c) -> char { return c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c; });
  return upper;
}

std::optional<SplitName> SplitName::parse(std::string_view name) {
  constexpr std::string_view kExample = "-00002-of-00005.gguf";
  if (name.size() < kExample.size()) return std::nullopt;
  const std::string_view suffix = name.substr(name.size() - kExample.size());
  SplitName split{.stem = std::string(name.substr(0, name.size() - suffix.size())),
                  .number = leading_number(suffix.substr(1)),
                  .count = leading_number(suffix.substr(10))};
  if (split.number < 1 || split.number > split.count || split.part(split.number) != name) return std::nullopt;
  return split;
}

std::string SplitName::part(int part_number) const {
  return std::format("{}-{:05}-of-{:05}.gguf", stem, part_number, count);
}

}  // namespace gallop
