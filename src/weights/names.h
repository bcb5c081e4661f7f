#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace gallop {

// Whether `path`, which a stranger chose, is relative, printable and stays inside the folder that it is joined to.
bool is_contained_path(std::string_view path);

// 0 if `text` does not start with one.
int leading_number(std::string_view text);

// Changes ASCII letters only.
std::string to_upper(std::string_view text);

// One part of a split GGUF, which is called STEM-00002-of-00005.gguf.
struct SplitName {
  std::string stem;
  int number;  // From 1.
  int count;

  static std::optional<SplitName> parse(std::string_view name);
  std::string part(int part_number) const;
};

}  // namespace gallop
