#pragma once

#include <format>
#include <string_view>
#include <utility>

namespace gallop::log {

enum class Level { kDebug, kInfo, kWarning, kError };

void set_level(Level lowest);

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
