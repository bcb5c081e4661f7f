#include "base/process.h"

#include "base/os.h"

namespace gallop {

std::optional<std::string> home_folder() { return environment_variable("HOME"); }

void os::route_stop_requests() {}

}  // namespace gallop
