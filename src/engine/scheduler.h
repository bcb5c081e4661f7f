#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "engine/decoder.h"
#include "engine/keeper.h"

namespace gallop {

// The engine's thread. It gives jobs slots in the order of their arrival, shares the context among them, and steps
// them. Its methods are for any other thread.
class Scheduler {
 public:
  Scheduler(Decoder& decoder, Keeper& keeper, int slots, int context_size);

  // These throw an Error for a slot that does not exist.
  void submit(std::unique_ptr<Job> job);
  // They wait until the slot is idle. That of another owner counts as empty.
  std::vector<SharedCheckpoint> lineage(int slot, int owner);
  void make_cache_room(int slot, int checkpoints, int tokens);
  void adopt(int slot, std::span<const SharedCheckpoint> lineage);
  int erase(int slot, int owner);

  Activity activity() const;
  std::vector<SlotStatus> slots() const;

 private:
  struct Errand {
    int slot;
    std::packaged_task<void(Slot&)> task;
  };

  void check_slot(int slot) const;
  void when_idle(int slot, std::function<void(Slot&)> task);
  void run(const std::stop_token& stop);
  void run_errands();
  void admit();
  Slot* choose_slot(const Job& job);
  void start(Slot& slot, std::unique_ptr<Job> job);
  int make_room();
  void clear_idle_for(int tokens);
  void step();
  std::unique_ptr<Job> vacate(Slot& slot);
  void note_activity(int passes);
  int active_tokens() const;

  Decoder& decoder_;
  Keeper& keeper_;
  int context_size_;
  std::vector<Slot> slots_;
  std::vector<Slot*> active_;  // Oldest first.
  std::deque<std::unique_ptr<Job>> waiting_;
  int64_t jobs_started_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable_any arrived_;
  std::vector<std::unique_ptr<Job>> arrivals_;
  std::deque<Errand> errands_;
  Activity activity_;
  std::vector<SlotStatus> statuses_;
  // Of each slot's job. A client may hear that its reply has ended before `activity_` and `statuses_` do.
  std::vector<std::shared_ptr<const Channel>> channels_;
  std::jthread thread_;  // As it stops, it ends unfinished jobs with StopReason::kFailure.
};

}  // namespace gallop
