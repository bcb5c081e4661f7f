#include "base/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <sstream>
#include <string>
#include <utility>

#include "base/os.h"

namespace gallop {
namespace {

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#elifdef __aarch64__
  asm volatile("yield");
#endif
}

// Spins through the gaps inside a step, lets other threads run through longer ones, and sleeps when there is no work.
void await_change(const std::atomic<int>& value, int old) {
  constexpr int kSpins = 256;
  constexpr std::chrono::milliseconds kPatience(2);
  const auto changes_soon = [&] {
    for (int spin = 0; spin < kSpins; ++spin) {
      if (value.load(std::memory_order_acquire) != old) return true;
      relax();
    }
    return false;
  };
  if (changes_soon()) return;
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (std::chrono::steady_clock::now() < deadline) {
    std::this_thread::yield();
    if (changes_soon()) return;
  }
  value.wait(old);
}

}  // namespace

int threads_within(int cores, std::span<const std::string> quotas) {
  for (const std::string& setting : quotas) {
    double quota = 0;
    double period = 0;
    if (std::istringstream(setting) >> quota >> period && quota > 0 && quota < period * cores) {
      cores = static_cast<int>(std::ceil(quota / period));
    }
  }
  return cores;
}

int default_thread_count() { return threads_within(os::physical_cores(), os::processor_quotas()); }

ThreadPool::ThreadPool(int threads) : runs_(threads) {
  for (int thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { serve(thread); });
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++round_;
  round_.notify_all();
}

void ThreadPool::run(int count, const void* body, Call call) {
  if (count <= 1 || size() == 1) {
    for (int task = 0; task < count; ++task) call(body, task, 0);
    return;
  }
  body_ = body;
  call_ = call;
  unfinished_.store(count, std::memory_order_relaxed);
  const auto boundary = [&](int thread) { return static_cast<int32_t>(int64_t{count} * thread / size()); };
  for (int thread = 0; thread < size(); ++thread) {
    runs_[thread].tasks.store({boundary(thread), boundary(thread + 1)}, std::memory_order_release);
  }
  ++round_;
  round_.notify_all();

  work(0);
  for (int left = unfinished_; left != 0; left = unfinished_) await_change(unfinished_, left);
  if (failed_.test()) {
    failed_.clear();
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }
}

void ThreadPool::serve(int thread) {
  for (int seen = round_; !stopping_; seen = round_) {
    work(thread);
    if (!stopping_) await_change(round_, seen);
  }
}

void ThreadPool::work(int thread) {
  int finished = 0;
  for (int offset = 0; offset < size(); ++offset) {
    const int owner = (thread + offset) % size();
    for (Range range = claim(owner, offset == 0); range.begin < range.end; range = claim(owner, offset == 0)) {
      for (int task = range.begin; task < range.end; ++task, ++finished) {
        try {
          call_(body_, task, thread);
        } catch (...) {
          if (!failed_.test_and_set()) failure_ = std::current_exception();
        }
      }
    }
  }
  if (finished > 0 && unfinished_.fetch_sub(finished) == finished) unfinished_.notify_one();
}

// A claim stalls the stream of memory, so it takes a share of what is left: few claims, and small ones near the end.
ThreadPool::Range ThreadPool::claim(int owner, bool from_front) {
  std::atomic<Range>& tasks = runs_[owner].tasks;
  Range range = tasks.load(std::memory_order_relaxed);
  while (range.begin < range.end) {
    const int32_t count = (range.end - range.begin + 2) / 3;
    const int32_t cut = from_front ? range.begin + count : range.end - count;
    const Range front{range.begin, cut}, back{cut, range.end};
    if (tasks.compare_exchange_weak(range, from_front ? back : front, std::memory_order_acquire)) {
      return from_front ? front : back;
    }
  }
  return range;
}

}  // namespace gallop
