#pragma once

#include <chrono>
#include <cstdio>
#include <optional>
#include <string>

namespace gallop {

// Makes the standard streams carry UTF-8 and escape sequences unchanged, as they do on all systems but Windows.
void prepare_standard_streams();

bool is_terminal(std::FILE* stream);

// Reads a line from the terminal, with editing, and without its newline. Returns nothing at the end of the input.
std::optional<std::string> read_line(const std::string& prompt);
// Lets the arrow keys bring `text` back.
void add_to_history(const std::string& text);

bool input_arrives_within(std::chrono::milliseconds patience);

}  // namespace gallop
