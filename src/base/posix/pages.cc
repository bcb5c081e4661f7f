#include <sys/mman.h>
#include <unistd.h>

#include "base/os.h"

namespace gallop::os {
namespace {

void* map_zeros(void* place, size_t bytes, int flags) {
  void* const start = mmap(place, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE | flags, -1, 0);
  return start == MAP_FAILED ? nullptr : start;
}

}  // namespace

size_t page_size() { return sysconf(_SC_PAGESIZE); }

void* reserve_pages(size_t bytes) {
  void* const start = map_zeros(nullptr, bytes, 0);
#ifdef __linux__
  if (start != nullptr) madvise(start, bytes, MADV_HUGEPAGE);
#endif
  return start;
}

// Linux gives them on demand, and Apple's processors have none.
void* reserve_huge_pages(size_t bytes) { return reserve_pages(bytes); }

void free_pages(void* start, size_t bytes) { munmap(start, bytes); }

bool lock_pages(void* start, size_t bytes) { return mlock(start, bytes) == 0; }

void discard_pages(std::span<std::byte> pages) {
#ifdef __linux__
  madvise(pages.data(), pages.size(), MADV_DONTNEED);
#else
  // Elsewhere that advice may leave the contents.
  map_zeros(pages.data(), pages.size(), MAP_FIXED);
#endif
}

}  // namespace gallop::os
