#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <span>
#include <string>
#include <thread>
#include <type_traits>
#include <vector>

namespace gallop {

// One thread for each physical core that this process may use, within its cgroup's CPU quota.
int default_thread_count();
// `cores`, or fewer if one of the `quotas` allows less. Each is as in a cgroup's cpu.max, such as "150000 100000".
int threads_within(int cores, std::span<const std::string> quotas);

// Threads that share out numbered tasks, with a latency low enough for hundreds of rounds in one pass of a model.
//
// Each thread starts on its own run of consecutive tasks, so it reads memory as one stream, and then takes from the far
// end of the others' runs. A round waits for tasks, not for threads: one that is slow to wake holds nobody up.
class ThreadPool {
 public:
  // The calling thread counts as one of `threads`.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return static_cast<int>(runs_.size()); }
  // How often the threads have been set to work, each time with a barrier at the end.
  int rounds() const { return round_; }

  // Calls `body(task)` or `body(task, thread)` for each task below `count`, and then rethrows the first exception, if
  // any. One thread at a time may call this, and not from inside a task.
  template <class Body>
  void for_each(int count, const Body& body) {
    run(count, &body, [](const void* erased, int task, int thread) {
      const Body& typed = *static_cast<const Body*>(erased);
      if constexpr (std::is_invocable_v<const Body&, int, int>) {
        typed(task, thread);
      } else {
        typed(task);
      }
    });
  }

 private:
  using Call = void (*)(const void* body, int task, int thread);

  struct Range {
    int32_t begin, end;
  };
  struct alignas(64) Run {
    std::atomic<Range> tasks{};
  };

  void run(int count, const void* body, Call call);
  void serve(int thread);
  void work(int thread);
  Range claim(int owner, bool from_front);

  std::vector<Run> runs_;
  // Read only after claiming a task, when the round cannot end.
  const void* body_ = nullptr;
  Call call_ = nullptr;
  alignas(64) std::atomic<int> round_ = 0;
  std::atomic<bool> stopping_ = false;
  alignas(64) std::atomic<int> unfinished_ = 0;
  std::atomic_flag failed_;
  std::exception_ptr failure_;
  std::vector<std::jthread> workers_;
};

}  // namespace gallop
