#pragma once

#include <algorithm>
#include <charconv>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/error.h"

// Readers of the values that flags take. All throw an Error for a bad one.
namespace gallop {

// The pieces between separators, trimmed, without the empty ones.
std::vector<std::string> split(std::string_view text, char separator);

// Drops a byte order mark, and makes all line endings newlines. `what` names the text if it is not UTF-8.
std::string as_plain_text(std::string text, std::string_view what);
// The same for a file that a flag names, which may not be blank.
std::string read_text_file(const std::string& path);

// `choices` are separated by commas.
std::string one_of(const std::string& value, std::string_view choices);

// Takes on, true, 1 and enabled, and their opposites.
bool parse_switch(std::string_view text);
// The same, or nothing for auto.
std::optional<bool> parse_switch_or_auto(std::string_view text);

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

// At least one, separated by commas or slashes.
template <class T>
std::vector<T> parse_numbers(std::string list, T lowest, T highest) {
  std::ranges::replace(list, '/', ',');
  std::vector<T> numbers;
  for (const std::string& each : split(list, ',')) numbers.push_back(parse_number(each, lowest, highest));
  if (numbers.empty()) fail("give at least one number");
  return numbers;
}

// These make a flag's `apply`.
inline auto store(std::string& target) {
  return [&target](const std::string& value) { target = value; };
}

inline auto store(bool& target) {
  return [&target](const std::string& value) { target = parse_switch(value); };
}

template <class T>
auto store(T& target, std::type_identity_t<T> lowest, std::type_identity_t<T> highest = std::numeric_limits<T>::max()) {
  return [=, &target](const std::string& value) { target = parse_number(value, lowest, highest); };
}

}  // namespace gallop
