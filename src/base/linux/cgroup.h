#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace gallop {

// The first line of a control file, such as "memory.max", in this process's cgroup and in each above it. A container
// or a systemd unit may set a limit at any of these levels.
std::vector<std::string> cgroup_settings(std::string_view file);

}  // namespace gallop
