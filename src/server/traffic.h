#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "server/metrics.h"

namespace gallop {

// Choices that run or wait, over all requests. It leaves connections free for /health.
inline constexpr int kMaxQueued = 192;

// The requests that are being answered, and the totals of those that were. Any thread may call any method.
class Traffic {
 public:
  struct Entry {
    std::string id;
    int owner = 0;
    int choices = 1;
    std::function<void()> end_thought;  // Empty unless the request allows it.
  };

  // The entry counts for as long as the result lives. Throws an ApiError if there is no room, or after `drain`.
  std::shared_ptr<void> admit(Entry entry);
  // Whether `owner` has such a request, and it allows this.
  bool end_thought(std::string_view id, int owner);

  // Admits no more, and waits until no request is left or `patience` has run out.
  void drain(std::chrono::milliseconds patience);
  // These throw an ApiError once `drain` has begun, and once it has ended.
  void check_admitting() const;
  void check_running() const;

  Metrics& metrics() { return metrics_; }

 private:
  enum class State { kAdmitting, kDraining, kStopped };

  std::mutex mutex_;
  std::condition_variable left_;
  std::list<Entry> entries_;
  int choices_ = 0;
  std::atomic<State> state_ = State::kAdmitting;
  Metrics metrics_;
};

}  // namespace gallop
