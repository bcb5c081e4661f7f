#pragma once

#include <cstddef>
#include <ranges>
#include <string>
#include <string_view>

namespace gallop {

// Writes each ASCII control character as \xNN.
std::string escape_controls(std::string_view text);

// Changes ASCII letters only.
std::string lower_case(std::string_view text);

// Such as "98.5 MiB".
std::string format_bytes(size_t bytes);

template <std::ranges::input_range Strings>
std::string join(Strings&& parts, std::string_view separator) {
  std::string joined;
  std::string_view before;
  for (const auto& part : parts) {
    joined.append(before).append(part);
    before = separator;
  }
  return joined;
}

}  // namespace gallop
