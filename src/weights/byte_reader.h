#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace gallop {

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// What `git clone` leaves in the place of a large file.
inline void refuse_lfs_pointer(std::span<const std::byte> file) {
  if (as_text(file).starts_with("version https://git-lfs")) fail("this is a Git LFS pointer; run `git lfs pull`");
}

// Reads a header from front to back, and throws instead of passing its end.
class ByteReader {
 public:
  explicit ByteReader(std::span<const std::byte> bytes) : rest_(bytes) {}

  std::span<const std::byte> rest() const { return rest_; }

  std::span<const std::byte> take(uint64_t count, size_t item_size = 1) {
    if (count > rest_.size() / item_size) fail("the header is damaged or the file is truncated");
    const auto taken = rest_.first(count * item_size);
    rest_ = rest_.subspan(taken.size());
    return taken;
  }

  template <class T>
  T number() {
    T value;
    std::memcpy(&value, take(sizeof(T)).data(), sizeof(T));
    return value;
  }

  // Text after its 64-bit length.
  std::string_view string() { return as_text(take(number<uint64_t>())); }

  // Numbers after their 64-bit count.
  template <class T>
  std::vector<T> list() {
    const std::span bytes = take(number<uint64_t>(), sizeof(T));
    std::vector<T> values(bytes.size() / sizeof(T));
    std::ranges::copy(bytes, std::as_writable_bytes(std::span(values)).begin());
    return values;
  }

 private:
  std::span<const std::byte> rest_;
};

}  // namespace gallop
