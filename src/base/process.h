#pragma once

#include <optional>
#include <string>

// What the process was started with.
namespace gallop {

// An empty variable counts as unset.
std::optional<std::string> environment_variable(const char* name);

std::optional<std::string> home_folder();

}  // namespace gallop
