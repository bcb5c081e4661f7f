#include "base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>
#include <utility>

#include "base/cgroup.h"
#include "base/error.h"
#include "base/text.h"

namespace gallop {

Memory::Memory(size_t bytes) {
  // The kernel aligns a mapping to huge pages if its length is a whole number of them.
  constexpr size_t kHugePage = 2 << 20;
  bytes_ = bytes < kHugePage / 4 ? bytes + 1 : round_up(bytes, kHugePage);
  start_ = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start_ == MAP_FAILED) fail("cannot reserve {} of memory", format_bytes(bytes));
  madvise(start_, bytes_, MADV_HUGEPAGE);
}

Memory::Memory(Memory&& other) noexcept
    : start_(std::exchange(other.start_, nullptr)), bytes_(std::exchange(other.bytes_, 0)) {}

Memory& Memory::operator=(Memory&& other) noexcept {
  std::swap(start_, other.start_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

Memory::~Memory() {
  if (start_ != nullptr) munmap(start_, bytes_);
}

bool Memory::lock() const { return mlock(start_, bytes_) == 0; }

void Memory::discard(std::span<std::byte> pages) { madvise(pages.data(), pages.size(), MADV_DONTNEED); }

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

}  // namespace gallop
