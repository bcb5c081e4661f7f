#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "engine/decoder.h"

namespace gallop {

// The engine's thread. It gives jobs slots in the order of their arrival, shares the context among them, and steps
// them.
class Scheduler {
 public:
  Scheduler(Decoder& decoder, int slots, int context_size);
  // Ends unfinished jobs with StopReason::kFailure.
  ~Scheduler();

  // For any thread.
  void submit(std::unique_ptr<Job> job);
  Activity activity() const;

 private:
  void run(const std::stop_token& stop);
  void admit();
  Slot& choose_slot(const Job& job);
  int make_room();
  void step();
  void note_activity(int passes);
  int active_tokens() const;

  Decoder& decoder_;
  int context_size_;
  std::vector<Slot> slots_;
  std::vector<Slot*> active_;  // Oldest first.
  std::deque<std::unique_ptr<Job>> waiting_;
  int64_t jobs_started_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable_any arrived_;
  std::vector<std::unique_ptr<Job>> arrivals_;
  Activity activity_;
  std::jthread thread_;
};

}  // namespace gallop
