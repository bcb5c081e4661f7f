#include "apps/terminal.h"

#include "base/terminal.h"

namespace gallop {

std::optional<std::string> read_message(const std::string& prompt) {
  // Nobody types this soon after Enter.
  constexpr std::chrono::milliseconds kPasteGap(10);
  std::string message;
  for (;;) {
    const std::optional<std::string> line = read_line(message.empty() ? prompt : std::string(prompt.size(), ' '));
    if (!line) return std::nullopt;
    message += *line;
    if (!input_arrives_within(kPasteGap)) {
      if (!message.ends_with('\\')) break;
      message.pop_back();
    }
    message += '\n';
  }
  if (!message.empty()) add_to_history(message);
  return message;
}

}  // namespace gallop
