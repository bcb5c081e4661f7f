#pragma once

#include <cstddef>
#include <span>

namespace gallop {

// Zeroed memory, on huge pages where the system has them. A page takes up RAM only once it is touched.
class Memory {
 public:
  // kWhole promises to fill it at once and to discard none of it, which Windows demands for huge pages.
  enum class Use { kAny, kWhole };

  Memory() = default;
  // Throws an Error if the system refuses.
  explicit Memory(size_t bytes, Use use = Use::kAny);
  Memory(Memory&& other) noexcept;
  Memory& operator=(Memory&& other) noexcept;
  ~Memory();

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(start_);
  }

  // Keeps it out of swap. Returns whether the system allowed that.
  bool lock() const;
  // Hands whole pages of any Memory back to the system. They then hold zeros.
  static void discard(std::span<std::byte> pages);

 private:
  void* start_ = nullptr;
  size_t bytes_ = 0;
};

// The machine's RAM, or the limit of the process's cgroup or job if that is less.
size_t usable_memory();

// Of that, the most that weights may occupy. Beyond it they stay in their file.
inline size_t room_for_weights(size_t memory = usable_memory()) { return memory / 100 * 85; }

template <class T>
constexpr T divide_up(T value, T step) {
  return (value + step - 1) / step;
}

template <class T>
constexpr T round_up(T value, T step) {
  return divide_up(value, step) * step;
}

}  // namespace gallop
