#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "base/memory.h"
#include "base/thread_pool.h"

namespace gallop::cpu {

// Memory that grows to the most ever asked of it, so that a steady step allocates nothing. Growing loses the contents.
class Scratch {
 public:
  template <class T = std::byte>
  T* reserve(size_t count) {
    if (count * sizeof(T) > bytes_) {
      bytes_ = std::max(count * sizeof(T), 2 * bytes_);
      memory_ = Memory(bytes_);
    }
    return memory_.data<T>();
  }

 private:
  Memory memory_;
  size_t bytes_ = 0;
};

// Floats for each row of a pass.
struct Rows {
  float* data = nullptr;
  size_t stride = 0;

  float* operator[](int row) const { return data + row * stride; }

  // A cache line more than needed, which keeps the same column of different rows out of each other's cache sets.
  static constexpr size_t stride_for(size_t width) { return round_up<size_t>(width, 16) + 16; }
  static Rows in(Scratch& scratch, int rows, int width) {
    return {scratch.reserve<float>(rows * stride_for(width)), stride_for(width)};
  }
};

// For a part of a row. It lies far from the same part of the row before, where the processor would not look ahead.
inline void prefetch(std::span<const float> floats) {
  for (size_t i = 0; i < floats.size(); i += 16) __builtin_prefetch(&floats[i], 0, 2);
}

// What an op may use while it runs. Nothing in it outlasts the op.
struct Workspace {
  struct alignas(64) OfThread {
    Scratch floats, bytes;
  };

  explicit Workspace(ThreadPool& threads) : pool(threads), of_thread(threads.size()) {}

  ThreadPool& pool;
  std::vector<OfThread> of_thread;
  Scratch activations;
  Scratch shared[5];
};

}  // namespace gallop::cpu
