#pragma once

#include <cstddef>
#include <memory>
#include <vector>

namespace gallop::jinja {

// While one exists, it limits the work, memory and recursion of its thread: going past a limit throws an Error.
// It is found through the thread because the allocator of every string and list must reach it.
class Budget {
 public:
  explicit Budget(size_t max_steps = 100'000'000);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

  // A step is about the cost of evaluating one node of a template.
  static void spend(size_t steps);
  static void spend_on_bytes(size_t bytes);
  static void allocate(size_t bytes);
  static void release(size_t bytes);

  // One level of recursion, and one step.
  class Level {
   public:
    Level();
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level();
  };

 private:
  size_t max_steps_;
  size_t steps_ = 0;
  size_t bytes_ = 0;
  int depth_ = 0;
};

template <class T>
struct Metered {
  using value_type = T;

  Metered() = default;
  template <class U>
  Metered(const Metered<U>& /*other*/) {}

  T* allocate(size_t count) {
    Budget::allocate(count * sizeof(T));
    return std::allocator<T>().allocate(count);
  }

  void deallocate(T* memory, size_t count) {
    Budget::release(count * sizeof(T));
    std::allocator<T>().deallocate(memory, count);
  }

  bool operator==(const Metered&) const = default;
};

template <class T>
using MeteredVector = std::vector<T, Metered<T>>;

template <class T>
std::shared_ptr<T> share(T value) {
  return std::allocate_shared<T>(Metered<T>(), std::move(value));
}

}  // namespace gallop::jinja
