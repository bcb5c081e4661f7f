#pragma once

#include <format>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace gallop::log {

enum class Level { kDebug, kInfo, kWarning, kError };

struct Style {
  std::optional<bool> colors;  // Absent: if standard error is a terminal.
  bool time = true;
  bool level = true;
  bool json = false;  // One object on each line of standard output, in place of all the above.
};

void set_level(Level lowest);
// No other thread may be logging while these two run.
void set_style(const Style& style);
// Also appends the lines to a file. Throws an Error if it cannot be opened.
void copy_to(const std::string& path);

// Writes one line to standard error. Control characters are escaped, so text from a file or a client cannot forge a
// line or drive the terminal.
void write(Level level, std::string_view message);

template <class... Args>
void debug(std::format_string<Args...> message, Args&&... args) {
  write(Level::kDebug, std::format(message, std::forward<Args>(args)...));
}

template <class... Args>
void info(std::format_string<Args...> message, Args&&... args) {
  write(Level::kInfo, std::format(message, std::forward<Args>(args)...));
}

template <class... Args>
void warning(std::format_string<Args...> message, Args&&... args) {
  write(Level::kWarning, std::format(message, std::forward<Args>(args)...));
}

template <class... Args>
void error(std::format_string<Args...> message, Args&&... args) {
  write(Level::kError, std::format(message, std::forward<Args>(args)...));
}

}  // namespace gallop::log
