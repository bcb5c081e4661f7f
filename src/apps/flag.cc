#include "apps/flag.h"

#include <algorithm>
#include <ranges>
#include <regex>

#include "base/mapped_file.h"
#include "base/text.h"

namespace gallop {
namespace {

constexpr size_t kMaxTextFileBytes = size_t{1} << 20;

}  // namespace

FoundFlag find_flag(std::span<const Flag> flags, const std::string& spelling) {
  std::string wanted = spelling;
  std::ranges::replace(wanted, '_', '-');
  for (const Flag& flag : flags) {
    bool found = false;
    for (std::string& name : split(flag.spellings, ' ')) {
      std::erase(name, '!');
      found = found || name == wanted;
      if (found && name.starts_with("--")) return {&flag, name};
    }
  }
  fail("unknown {} '{}'; gallop --help lists the flags", spelling.starts_with('-') ? "flag" : "argument", spelling);
}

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

std::string read_text_file(const std::string& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const MappedFile file(path);
  if (file.bytes().size() > kMaxTextFileBytes) {
    fail("{} is larger than the limit of {}", path, format_bytes(kMaxTextFileBytes));
  }
  std::string text(reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size());
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  return std::regex_replace(text, std::regex("\r\n?"), "\n");
}

}  // namespace gallop
