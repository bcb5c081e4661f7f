#include "base/memory.h"

#include <utility>

#include "base/error.h"
#include "base/os.h"
#include "base/text.h"

namespace gallop {

Memory::Memory(size_t bytes, Use use) {
  // The kernel aligns a mapping to huge pages if its length is a whole number of them.
  constexpr size_t kHugePage = 2 << 20;
  bytes_ = bytes < kHugePage / 4 ? bytes + 1 : round_up(bytes, kHugePage);
  start_ = use == Use::kWhole && bytes_ >= kHugePage ? os::reserve_huge_pages(bytes_) : os::reserve_pages(bytes_);
  if (start_ == nullptr) fail("cannot reserve {} of memory", format_bytes(bytes));
}

Memory::Memory(Memory&& other) noexcept
    : start_(std::exchange(other.start_, nullptr)), bytes_(std::exchange(other.bytes_, 0)) {}

Memory& Memory::operator=(Memory&& other) noexcept {
  std::swap(start_, other.start_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

Memory::~Memory() {
  if (start_ != nullptr) os::free_pages(start_, bytes_);
}

bool Memory::lock() const { return os::lock_pages(start_, bytes_); }

void Memory::discard(std::span<std::byte> pages) { os::discard_pages(pages); }

}  // namespace gallop
