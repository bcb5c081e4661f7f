#include <pthread.h>
#include <sched.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <format>
#include <fstream>
#include <set>
#include <sstream>

#include "base/linux/cgroup.h"
#include "base/memory.h"
#include "base/os.h"
#include "base/processor.h"

namespace gallop {

size_t usable_memory() {
  auto bytes = static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  // The second name is that of the first version of cgroups.
  for (const auto file : {"memory.max", "memory/memory.limit_in_bytes"}) {
    for (const std::string& setting : cgroup_settings(file)) {
      if (size_t limit = 0; std::istringstream(setting) >> limit) bytes = std::min(bytes, limit);
    }
  }
  return bytes;
}

#ifdef __aarch64__
bool has_dot_extension() { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }
#endif

int os::physical_cores() {
  cpu_set_t allowed;
  // This fails on a machine with more processors than the set has bits.
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return CPU_SETSIZE / 2;
  std::set<std::string> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    std::string siblings = std::to_string(cpu);
    std::ifstream(std::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)) >> siblings;
    cores.insert(siblings);
  }
  return static_cast<int>(cores.size());
}

std::vector<std::string> os::processor_quotas() {
  std::vector<std::string> quotas = cgroup_settings("cpu.max");
  // Version 1 of cgroups has a file for each number.
  const auto first_word = [](const char* path) {
    std::string word;
    std::ifstream(path) >> word;
    return word;
  };
  quotas.push_back(first_word("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") + ' ' +
                   first_word("/sys/fs/cgroup/cpu/cpu.cfs_period_us"));
  return quotas;
}

std::span<const std::byte> os::own_stack() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {};
  void* bottom = nullptr;
  size_t bytes = 0;
  pthread_attr_getstack(&attributes, &bottom, &bytes);
  pthread_attr_destroy(&attributes);
  return {static_cast<const std::byte*>(bottom), bytes};
}

std::filesystem::path os::program_path() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored);
}

}  // namespace gallop
