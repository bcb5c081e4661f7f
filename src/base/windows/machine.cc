#include <algorithm>
#include <format>

#include "base/memory.h"
#include "base/os.h"
#include "base/windows/win32.h"

namespace gallop {
namespace {

// Zeros if the process is in no job.
template <class Limits>
Limits job_limits(JOBOBJECTINFOCLASS kind) {
  Limits limits{};
  QueryInformationJobObject(nullptr, kind, &limits, sizeof limits, nullptr);
  return limits;
}

}  // namespace

size_t usable_memory() {
  MEMORYSTATUSEX status{.dwLength = sizeof status};
  GlobalMemoryStatusEx(&status);
  size_t bytes = status.ullTotalPhys;
  const auto job = job_limits<JOBOBJECT_EXTENDED_LIMIT_INFORMATION>(JobObjectExtendedLimitInformation);
  const DWORD limited = job.BasicLimitInformation.LimitFlags;
  if (limited & JOB_OBJECT_LIMIT_JOB_MEMORY) bytes = std::min(bytes, job.JobMemoryLimit);
  if (limited & JOB_OBJECT_LIMIT_PROCESS_MEMORY) bytes = std::min(bytes, job.ProcessMemoryLimit);
  return bytes;
}

// Counts the cores of one group of 64 processors, since Windows 10 keeps a process within one.
int os::physical_cores() {
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> parts(bytes / sizeof(SYSTEM_LOGICAL_PROCESSOR_INFORMATION));
  GetLogicalProcessorInformation(parts.data(), &bytes);
  DWORD_PTR allowed = 0, present = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present);
  const auto is_allowed_core = [&](const auto& part) {
    return part.Relationship == RelationProcessorCore && (allowed == 0 || (part.ProcessorMask & allowed) != 0);
  };
  return std::max<int>(1, std::ranges::count_if(parts, is_allowed_core));
}

std::vector<std::string> os::processor_quotas() {
  const auto job = job_limits<JOBOBJECT_CPU_RATE_CONTROL_INFORMATION>(JobObjectCpuRateControlInformation);
  if (!(job.ControlFlags & JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP)) return {};
  // The rate is in ten-thousandths of the whole machine.
  return {std::format("{} 10000", job.CpuRate * GetActiveProcessorCount(ALL_PROCESSOR_GROUPS))};
}

std::span<const std::byte> os::own_stack() {
  ULONG_PTR bottom = 0, top = 0;
  GetCurrentThreadStackLimits(&bottom, &top);
  return {reinterpret_cast<const std::byte*>(bottom), top - bottom};
}

}  // namespace gallop
