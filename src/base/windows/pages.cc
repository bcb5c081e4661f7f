#include "base/log.h"
#include "base/os.h"
#include "base/windows/win32.h"

namespace gallop::os {
namespace {

// A user has it only if an administrator has granted "Lock pages in memory".
bool take_up_right_to_lock() {
  TOKEN_PRIVILEGES right{.PrivilegeCount = 1};
  right.Privileges[0].Attributes = SE_PRIVILEGE_ENABLED;
  const OwnedHandle token = process_token(TOKEN_ADJUST_PRIVILEGES);
  return LookupPrivilegeValueW(nullptr, L"SeLockMemoryPrivilege", &right.Privileges[0].Luid) &&
         AdjustTokenPrivileges(token.get(), FALSE, &right, 0, nullptr, nullptr) && GetLastError() == ERROR_SUCCESS;
}

}  // namespace

size_t page_size() {
  SYSTEM_INFO system;
  GetSystemInfo(&system);
  return system.dwPageSize;
}

void* reserve_pages(size_t bytes) { return VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE); }

void* reserve_huge_pages(size_t bytes) {
  if (take_up_right_to_lock()) {
    if (void* start = VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT | MEM_LARGE_PAGES, PAGE_READWRITE)) {
      return start;
    }
  }
  log::debug("no large pages: {}", last_error().message());
  return reserve_pages(bytes);
}

void free_pages(void* start, size_t /*bytes*/) { VirtualFree(start, 0, MEM_RELEASE); }

// Locked pages must fit in the least working set.
bool lock_pages(void* start, size_t bytes) {
  SIZE_T least = 0, most = 0;
  return GetProcessWorkingSetSize(GetCurrentProcess(), &least, &most) &&
         SetProcessWorkingSetSize(GetCurrentProcess(), least + bytes, most + bytes) && VirtualLock(start, bytes);
}

// MEM_RESET and DiscardVirtualMemory may leave the contents.
void discard_pages(std::span<std::byte> pages) {
  VirtualFree(pages.data(), pages.size(), MEM_DECOMMIT);
  VirtualAlloc(pages.data(), pages.size(), MEM_COMMIT, PAGE_READWRITE);
}

}  // namespace gallop::os
