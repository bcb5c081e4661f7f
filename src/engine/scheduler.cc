#include "engine/scheduler.h"

#include <algorithm>
#include <ranges>

namespace gallop {
namespace {

// A job waits for this much room beyond its context, unless it is alone, so that it is not soon put back.
constexpr int kHeadroom = 64;

int shared_prefix(const Slot& slot, const Job& job) {
  if (!job.may_reuse_cache() || job.owner() != slot.owner) return 0;
  const std::span before_last = job.context().first(job.context().size() - 1);  // The last must give logits.
  return static_cast<int>(std::ranges::mismatch(slot.cached, before_last).in1 - slot.cached.begin());
}

void abandon(Job& job, std::string reason) {
  job.end(StopReason::kFailure, std::move(reason));
  job.publish();
}

}  // namespace

Scheduler::Scheduler(Decoder& decoder, int slots, int context_size)
    : decoder_(decoder), context_size_(context_size), slots_(slots) {
  for (int sequence = 0; sequence < slots; ++sequence) slots_[sequence].sequence = sequence;
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

Scheduler::~Scheduler() {
  thread_.request_stop();
  thread_.join();
  for (Slot* slot : active_) arrivals_.push_back(std::move(slot->job));
  waiting_.append_range(arrivals_ | std::views::as_rvalue);
  for (const auto& job : waiting_) abandon(*job, "the server is shutting down");
}

void Scheduler::submit(std::unique_ptr<Job> job) {
  const std::lock_guard lock(mutex_);
  arrivals_.push_back(std::move(job));
  arrived_.notify_one();
}

void Scheduler::run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    {
      std::unique_lock lock(mutex_);
      if (active_.empty() && waiting_.empty()) arrived_.wait(lock, stop, [&] { return !arrivals_.empty(); });
      waiting_.append_range(arrivals_ | std::views::as_rvalue);
      arrivals_.clear();
    }
    admit();
    note_activity(active_.empty() ? 0 : 1);
    if (!active_.empty()) step();
    note_activity(0);
  }
}

Activity Scheduler::activity() const {
  const std::lock_guard lock(mutex_);
  Activity now = activity_;
  now.waiting += static_cast<int>(arrivals_.size());
  return now;
}

void Scheduler::note_activity(int passes) {
  const std::lock_guard lock(mutex_);
  activity_.running = static_cast<int>(active_.size());
  activity_.waiting = static_cast<int>(waiting_.size());
  activity_.passes += passes;
  activity_.busy_slots += passes * std::ssize(active_);
}

int Scheduler::active_tokens() const {
  int tokens = 0;
  for (const Slot* slot : active_) tokens += static_cast<int>(slot->job->context().size());
  return tokens;
}

void Scheduler::admit() {
  std::erase_if(waiting_, [](const auto& job) { return job->channel()->cancelled(); });
  while (!waiting_.empty() && active_.size() < slots_.size()) {
    const Job& job = *waiting_.front();
    const auto wanted = std::ssize(job.context()) + kHeadroom * (std::ssize(active_) + 1);
    if (!active_.empty() && active_tokens() + wanted > context_size_) return;
    Slot& slot = choose_slot(job);
    slot.observed = shared_prefix(slot, job);
    decoder_.truncate(slot, slot.observed);
    slot.owner = job.owner();
    slot.started = ++jobs_started_;
    slot.job = std::move(waiting_.front());
    waiting_.pop_front();
    slot.job->start(slot.sequence, static_cast<int>(slot.cached.size()));
    active_.push_back(&slot);
  }
}

// As in llama-server: the idle slot with the most of the prompt, if that is a tenth of it; else the least recently
// used.
Slot& Scheduler::choose_slot(const Job& job) {
  auto idle = slots_ | std::views::filter([](const Slot& slot) { return slot.job == nullptr; });
  Slot& closest = *std::ranges::max_element(idle, {}, [&](const Slot& slot) { return shared_prefix(slot, job); });
  if (10 * shared_prefix(closest, job) >= std::ssize(job.context())) return closest;
  return *std::ranges::min_element(idle, {}, &Slot::started);
}

// When the jobs outgrow the context together, the youngest waits and later reads its text again, which leaves its reply
// as it would have been. Idle slots give up their caches, least recently used first. Returns the room for each job's
// drafts.
int Scheduler::make_room() {
  while (active_tokens() > context_size_) {
    decoder_.truncate(*active_.back(), 0);
    waiting_.push_front(std::move(active_.back()->job));
    active_.pop_back();
  }
  const int jobs = static_cast<int>(active_.size());
  const int room = std::min(kMaxDrafts, (context_size_ - active_tokens()) / jobs);
  auto idle = slots_ | std::views::filter([](const Slot& slot) { return slot.job == nullptr && !slot.cached.empty(); });
  int excess = active_tokens() + jobs * room - context_size_;
  for (const Slot& slot : idle) excess += static_cast<int>(slot.cached.size());
  while (excess > 0) {
    Slot& oldest = *std::ranges::min_element(slots_, {}, [](const Slot& slot) {
      return std::pair(slot.job != nullptr || slot.cached.empty(), slot.started);
    });
    const int held = static_cast<int>(oldest.cached.size());
    decoder_.truncate(oldest, std::max(0, held - excess));
    excess -= held - static_cast<int>(oldest.cached.size());
  }
  return room;
}

void Scheduler::step() {
  try {
    const int room = make_room();
    decoder_.step(active_, room);
  } catch (const std::exception& error) {
    for (Slot* slot : active_) {
      decoder_.truncate(*slot, 0);
      if (!slot->job->ended()) abandon(*slot->job, error.what());
    }
  }
  std::erase_if(active_, [](Slot* slot) {
    if (!slot->job->ended() && slot->job->channel()->cancelled()) abandon(*slot->job, "the client went away");
    if (slot->job->ended()) slot->job.reset();
    return slot->job == nullptr;
  });
}

}  // namespace gallop
