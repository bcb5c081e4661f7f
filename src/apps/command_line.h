#pragma once

#include <string>
#include <vector>

namespace gallop {

// Runs the command that `args` name, and returns the exit status. A failure is logged as one line.
int run_command_line(std::vector<std::string> args);

}  // namespace gallop
