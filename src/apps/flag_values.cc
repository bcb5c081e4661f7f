#include "apps/flag_values.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <ranges>
#include <system_error>

#include "base/text.h"
#include "tokenizer/unicode.h"

namespace gallop {
namespace {

constexpr size_t kMaxTextFileBytes = size_t{1} << 20;

// Read as a stream, since a secret may come through a pipe.
std::string read_bounded(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes(kMaxTextFileBytes + 1, '\0');
  file.read(bytes.data(), std::ssize(bytes));
  if (!file.is_open() || file.bad()) fail("cannot read {}: {}", path, std::generic_category().message(errno));
  bytes.resize(file.gcount());
  if (bytes.size() > kMaxTextFileBytes)
    fail("{} is larger than the limit of {}", path, format_bytes(kMaxTextFileBytes));
  return bytes;
}

}  // namespace

std::vector<std::string> split(std::string_view text, char separator) {
  constexpr std::string_view kBlank = " \t";
  std::vector<std::string> pieces;
  for (const auto range : std::views::split(text, separator)) {
    const std::string_view piece(range);
    const size_t first = piece.find_first_not_of(kBlank);
    if (first != piece.npos) pieces.emplace_back(piece.substr(first, piece.find_last_not_of(kBlank) + 1 - first));
  }
  return pieces;
}

std::string as_plain_text(std::string text, std::string_view what) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const bool is_utf8 = text.empty() || (first_character(text).valid() && first_run(text).size() == text.size());
  if (!is_utf8 || text.contains('\0')) fail("{} is not text in UTF-8; save it in that encoding", what);
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  text =
      text | std::views::split(std::string_view("\r\n")) | std::views::join_with('\n') | std::ranges::to<std::string>();
  std::ranges::replace(text, '\r', '\n');
  return text;
}

std::string read_text_file(const std::string& path) {
  std::string text = as_plain_text(read_bounded(path), path);
  if (text.find_first_not_of(" \t\n") == text.npos) fail("{} is empty", path);
  return text;
}

std::string one_of(const std::string& value, std::string_view choices) {
  if (!std::ranges::contains(split(choices, ','), value)) fail("'{}' is not one of {}", value, choices);
  return value;
}

bool parse_switch(std::string_view text) {
  const std::string word = lower_case(text);
  if (word == "on" || word == "true" || word == "1" || word == "enabled" || word == "yes") return true;
  if (word == "off" || word == "false" || word == "0" || word == "disabled" || word == "no") return false;
  fail("'{}' is neither on nor off", text);
}

std::optional<bool> parse_switch_or_auto(std::string_view text) {
  return text == "auto" || text == "-1" ? std::nullopt : std::optional(parse_switch(text));
}

}  // namespace gallop
