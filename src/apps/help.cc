#include "apps/help.h"

#include "base/ranges.h"
#include "base/text.h"

namespace gallop {
namespace {

bool is_foreign(const Flag& flag) { return flag.role == Flag::Role::kIgnored || flag.role == Flag::Role::kRefused; }

std::string usage_of(const Flag& flag, std::string_view separator) {
  return join(flag.names(), separator) + (flag.value.empty() ? "" : " " + flag.value);
}

// Breaks `text` at spaces, and indents each line.
std::string paragraph(std::string_view text) {
  constexpr size_t kWidth = 100;
  constexpr std::string_view kIndent = "     ";
  std::string lines, line(kIndent);
  for (const std::string& word : split(text, ' ')) {
    if (line.size() + word.size() >= kWidth) lines += std::exchange(line, kIndent) + "\n";
    line += " " + word;
  }
  return lines + line + "\n";
}

std::string table_row(const Args& cells) {
  std::string row = "|";
  for (const std::string& cell : cells) {
    row += ' ';
    for (const char c : cell) row += c == '|' ? std::string("\\|") : std::string(1, c);
    row += " |";
  }
  return row + "\n";
}

std::string as_code(const std::string& text) { return text.empty() ? "" : "`" + text + "`"; }

}  // namespace

std::string help_text(std::span<const Flag> flags) {
  std::string text;
  std::string_view group;
  for (const auto& [index, flag] : enumerate(flags)) {
    if (flag.role == Flag::Role::kRefused) continue;
    if (std::exchange(group, flag.group) != flag.group) text += std::format("\n{}:\n", flag.group);
    text += std::format("  {}\n", usage_of(flag, ", "));
    if (!is_foreign(flag)) {
      text += paragraph(flag.variable.empty() ? flag.help : std::format("{} [{}]", flag.help, flag.variable));
    } else if (index + 1 == std::ssize(flags) || flags[index + 1].help != flag.help) {
      text += paragraph(std::format("({})", flag.help));
    }
  }
  return text;
}

std::string help_markdown(std::span<const Flag> flags) {
  std::string text;
  std::string_view group;
  Args family;
  for (const auto& [index, flag] : enumerate(flags)) {
    if (std::exchange(group, flag.group) != flag.group) {
      const Args heads = !is_foreign(flag) ? Args{"Flag", "Meaning (default)", "Variable"}
                                           : Args{flag.role == Flag::Role::kIgnored ? "Why" : "Gallop lacks", "Flags"};
      text += std::format("\n## {}\n\n{}{}", flag.group, table_row(heads), table_row(Args(heads.size(), "---")));
    }
    if (!is_foreign(flag)) {
      text += table_row({as_code(usage_of(flag, " ")), flag.help, as_code(flag.variable)});
      continue;
    }
    family.push_back(as_code(join(flag.names(), " ")));
    if (index + 1 == std::ssize(flags) || flags[index + 1].help != flag.help) {
      text += table_row({flag.help, join(std::exchange(family, {}), ", ")});
    }
  }
  return text;
}

std::string bash_completion(std::span<const Flag> flags) {
  Args words;
  for (const Flag& flag : flags) {
    if (flag.role != Flag::Role::kRefused) words.append_range(flag.names());
  }
  return std::format("complete -o default -W '{}' gallop\n", join(words, " "));
}

}  // namespace gallop
