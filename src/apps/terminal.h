#pragma once

#include <optional>
#include <string>

namespace gallop {

// Reads what the user types, with line editing and history. A message goes on after a line that ends in a backslash,
// and through pasted text. Returns nothing at the end of the input.
std::optional<std::string> read_message(const std::string& prompt);

}  // namespace gallop
