#pragma once

#include <algorithm>
#include <chrono>
#include <ctime>
#include <utility>

namespace gallop {

// Rations the processor time of calls that cannot be interrupted. Time that the thread spends waiting is not counted.
class WorkBudget {
 public:
  using Duration = std::chrono::nanoseconds;

  struct Terms {
    Duration reserve;  // The credit at the start, and the most that can be saved.
    Duration per_token;
    Duration per_call{};
  };

  explicit WorkBudget(Terms terms) : terms_(terms), credit_(terms.reserve) {}

  bool spent() const { return credit_ < Duration(); }

  // What `call` returns; or false, without calling it, if the budget is spent.
  bool run(auto call) {
    if (spent()) return false;
    const Duration start = now();
    const bool result = call();
    const Duration taken = now() - start;
    if (is_metered_) credit_ = std::min(credit_ + terms_.per_call, terms_.reserve) - taken;
    this_token_ += taken;
    unreported_ += taken;
    is_metered_ |= this_token_ > kUnmetered;
    return result;
  }

  void next_token() {
    credit_ = std::min(credit_ + terms_.per_token, terms_.reserve);
    is_metered_ = this_token_ > kUnmetered;
    this_token_ = {};
  }

  // The time that calls have taken since this was last asked.
  Duration report() { return std::exchange(unreported_, {}); }

  static Duration thread_time() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
  }

 private:
  // Reading the thread's clock costs more than most calls, so it waits until the wall clock shows a slow token.
  static constexpr Duration kUnmetered = std::chrono::milliseconds(10);

  Duration now() const { return is_metered_ ? thread_time() : std::chrono::steady_clock::now().time_since_epoch(); }

  Terms terms_;
  Duration credit_;
  Duration this_token_{};
  Duration unreported_{};
  bool is_metered_ = false;
};

}  // namespace gallop
