#pragma once

#include <cstddef>

namespace gallop {

// Zeroed memory on huge pages. A page takes up RAM only once it is touched.
class Memory {
 public:
  Memory() = default;
  // Throws an Error if the system refuses.
  explicit Memory(size_t bytes);
  Memory(Memory&& other) noexcept;
  Memory& operator=(Memory&& other) noexcept;
  ~Memory();

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(start_);
  }

 private:
  void* start_ = nullptr;
  size_t bytes_ = 0;
};

// The machine's RAM, or the cgroup's limit if that is less.
size_t usable_memory();

template <class T>
constexpr T divide_up(T value, T step) {
  return (value + step - 1) / step;
}

template <class T>
constexpr T round_up(T value, T step) {
  return divide_up(value, step) * step;
}

}  // namespace gallop
