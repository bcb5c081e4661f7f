#include <mach-o/dyld.h>
#include <pthread.h>
#include <sys/sysctl.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdint>

#include "base/memory.h"
#include "base/os.h"
#include "base/processor.h"

namespace gallop {
namespace {

// Zero if this machine has no such setting.
template <class Number>
Number system_setting(const char* name) {
  Number value = 0;
  size_t size = sizeof value;
  return sysctlbyname(name, &value, &size, nullptr, 0) == 0 ? value : 0;
}

}  // namespace

size_t usable_memory() { return system_setting<uint64_t>("hw.memsize"); }

#ifdef __aarch64__
bool has_dot_extension() { return true; }  // Since the M1.
#endif

// A round ends with its slowest task, so the efficiency cores are left out.
int os::physical_cores() {
  const int fastest = system_setting<int32_t>("hw.perflevel0.physicalcpu");
  return fastest > 0 ? fastest : std::max(1, system_setting<int32_t>("hw.physicalcpu"));
}

std::vector<std::string> os::processor_quotas() { return {}; }

std::span<const std::byte> os::own_stack() {
  const size_t bytes = pthread_get_stacksize_np(pthread_self());
  return {static_cast<const std::byte*>(pthread_get_stackaddr_np(pthread_self())) - bytes, bytes};
}

std::filesystem::path os::program_path() {
  std::array<char, PATH_MAX> path{};
  uint32_t size = path.size();
  if (_NSGetExecutablePath(path.data(), &size) != 0) return {};
  std::error_code ignored;
  return std::filesystem::canonical(path.data(), ignored);
}

}  // namespace gallop
