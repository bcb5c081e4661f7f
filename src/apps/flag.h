#pragma once

#include <charconv>
#include <functional>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/error.h"

namespace gallop {

// One of llama-server's flags.
struct Flag {
  // Separated by spaces. One with a single dash stands for the long one after it; one after `!` turns a switch off.
  std::string spellings;
  std::string value;     // What the help calls it. Empty for a switch, and in brackets if it may be left out.
  std::string variable;  // In the environment; it yields to the flag. May be empty.
  std::string help;
  // Called for each use, in order. A switch gets "on" or "off". Throws an Error for a bad value.
  std::function<void(const std::string& value)> apply;
  std::string group;  // Its heading in the help. Empty hides it.
};

struct FoundFlag {
  const Flag* flag;
  std::string long_spelling;
};

// Takes `_` for `-`. Throws an Error for an unknown flag.
FoundFlag find_flag(std::span<const Flag> flags, const std::string& spelling);

// The pieces between separators, trimmed, without the empty ones.
std::vector<std::string> split(std::string_view text, char separator);

// The text of a file that a flag names, without a byte order mark and with plain newlines.
std::string read_text_file(const std::string& path);

template <class T>
T parse_number(std::string_view text, T lowest = std::numeric_limits<T>::lowest(),
               T highest = std::numeric_limits<T>::max()) {
  T value{};
  const char* const end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data() + (text.starts_with('+') ? 1 : 0), end, value);
  if (parsed.ec != std::errc() || parsed.ptr != end) {
    fail("'{}' is not {}", text, std::is_integral_v<T> ? "an integer in range" : "a number");
  }
  if (!(value >= lowest && value <= highest)) fail("{} is not between {} and {}", text, lowest, highest);
  return value;
}

}  // namespace gallop
