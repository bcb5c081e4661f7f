#include "base/linux/cgroup.h"

#include <filesystem>
#include <fstream>

namespace gallop {

std::vector<std::string> cgroup_settings(std::string_view file) {
  constexpr std::string_view kUnified = "0::";
  std::filesystem::path group = "/";
  std::ifstream memberships("/proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    if (line.starts_with(kUnified)) group = line.substr(kUnified.size());
  }
  std::vector<std::string> settings;
  for (;; group = group.parent_path()) {
    std::ifstream control("/sys/fs/cgroup" / group.relative_path() / file);
    if (std::string line; std::getline(control, line)) settings.push_back(line);
    if (!group.has_relative_path()) return settings;
  }
}

}  // namespace gallop
