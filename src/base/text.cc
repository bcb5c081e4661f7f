#include "base/text.h"

#include <format>

namespace gallop {

std::string escape_controls(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte < 0x20 || byte == 0x7f) {
      escaped += std::format("\\x{:02x}", byte);
    } else {
      escaped += c;
    }
  }
  return escaped;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

std::string format_bytes(size_t bytes) {
  constexpr double kUnit = 1024;
  if (bytes < kUnit) return std::format("{} B", bytes);
  if (bytes < kUnit * kUnit) return std::format("{:.1f} KiB", bytes / kUnit);
  if (bytes < kUnit * kUnit * kUnit) return std::format("{:.1f} MiB", bytes / (kUnit * kUnit));
  return std::format("{:.2f} GiB", bytes / (kUnit * kUnit * kUnit));
}

}  // namespace gallop
