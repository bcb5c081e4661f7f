#include "base/process.h"

#include <unistd.h>

#include <cstdlib>

namespace gallop {

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

bool stderr_is_terminal() { return isatty(STDERR_FILENO) != 0; }

}  // namespace gallop
