#include "engine/scheduler.h"

#include <algorithm>
#include <ranges>

namespace gallop {
namespace {

// A job waits for this much room beyond its context, unless it is alone, so that it is not soon put back.
constexpr int kHeadroom = 64;

int shared_prefix(const Slot& slot, const Job& job) {
  return job.owner() == slot.owner ? common_prefix(slot.cached, job.reusable().text) : 0;
}

bool is_replying_on(const std::shared_ptr<const Channel>& channel) { return channel && !channel->ended(); }

void abandon(Job& job, std::string reason) {
  job.end(StopReason::kFailure, std::move(reason));
  job.publish();
}

}  // namespace

Scheduler::Scheduler(Decoder& decoder, Keeper& keeper, int slots, int context_size)
    : decoder_(decoder),
      keeper_(keeper),
      context_size_(context_size),
      slots_(slots),
      statuses_(slots),
      channels_(slots) {
  for (int sequence = 0; sequence < slots; ++sequence) slots_[sequence].sequence = sequence;
  note_activity(0);
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

void Scheduler::check_slot(int slot) const {
  if (slot < 0 || slot >= std::ssize(slots_))
    fail("there is no slot {}; they are numbered 0 to {}", slot, slots_.size() - 1);
}

void Scheduler::submit(std::unique_ptr<Job> job) {
  check_slot(job->wanted_slot().value_or(0));
  const std::lock_guard lock(mutex_);
  arrivals_.push_back(std::move(job));
  arrived_.notify_one();
}

void Scheduler::when_idle(int slot, std::function<void(Slot&)> task) {
  check_slot(slot);
  std::unique_lock lock(mutex_);
  std::future done = errands_.emplace_back(slot, std::packaged_task<void(Slot&)>(std::move(task))).task.get_future();
  arrived_.notify_one();
  lock.unlock();
  done.get();
}

std::vector<SharedCheckpoint> Scheduler::lineage(int slot, int owner) {
  std::vector<SharedCheckpoint> found;
  when_idle(slot, [&](Slot& idle) {
    if (idle.owner == owner) found = keeper_.lineage(idle);
  });
  return found;
}

void Scheduler::make_cache_room(int slot, int checkpoints, int tokens) {
  when_idle(slot, [&](const Slot&) { keeper_.make_room(checkpoints, tokens); });
}

void Scheduler::adopt(int slot, std::span<const SharedCheckpoint> lineage) {
  when_idle(slot, [&](Slot& idle) {
    const int tokens = lineage.empty() ? 0 : lineage.back()->length();
    if (active_tokens() + tokens > context_size_) fail("running requests leave no room for {} tokens", tokens);
    clear_idle_for(tokens);
    keeper_.adopt(idle, lineage);
    idle.started = ++jobs_started_;
    note_activity(0);
  });
}

int Scheduler::erase(int slot, int owner) {
  int tokens = 0;
  when_idle(slot, [&](Slot& idle) {
    if (idle.owner != owner) return;
    tokens = static_cast<int>(idle.text().size());
    keeper_.discard(idle);
    note_activity(0);
  });
  return tokens;
}

void Scheduler::run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    {
      std::unique_lock lock(mutex_);
      if (active_.empty() && waiting_.empty()) {
        arrived_.wait(lock, stop, [&] { return !arrivals_.empty() || !errands_.empty(); });
      }
      waiting_.append_range(arrivals_ | std::views::as_rvalue);
      arrivals_.clear();
    }
    run_errands();
    step();
    note_activity(0);
  }
  const std::lock_guard lock(mutex_);
  for (Slot* slot : active_) arrivals_.push_back(std::move(slot->job));
  waiting_.append_range(arrivals_ | std::views::as_rvalue);
  for (const auto& job : waiting_) abandon(*job, "the server is shutting down");
}

void Scheduler::run_errands() {
  for (;;) {
    std::unique_lock lock(mutex_);
    const auto due = std::ranges::find_if(errands_, [&](const Errand& each) { return !slots_[each.slot].job; });
    if (due == errands_.end()) return;
    Errand errand = std::move(*due);
    errands_.erase(due);
    lock.unlock();
    errand.task(slots_[errand.slot]);
  }
}

Activity Scheduler::activity() const {
  const std::lock_guard lock(mutex_);
  Activity now = activity_;
  now.running = static_cast<int>(std::ranges::count_if(channels_, is_replying_on));
  now.waiting += static_cast<int>(arrivals_.size());
  return now;
}

std::vector<SlotStatus> Scheduler::slots() const {
  const std::lock_guard lock(mutex_);
  std::vector<SlotStatus> now = statuses_;
  for (const auto [status, channel] : std::views::zip(now, channels_)) status.busy = is_replying_on(channel);
  return now;
}

void Scheduler::note_activity(int passes) {
  const std::lock_guard lock(mutex_);
  activity_.waiting = static_cast<int>(waiting_.size());
  activity_.passes += passes;
  std::ranges::transform(kShownWidths, activity_.pass_ms.begin(), [&](int rows) { return decoder_.pass_ms(rows); });
  activity_.busy_slots += passes * std::ssize(active_);
  for (const auto [slot, status, channel] : std::views::zip(slots_, statuses_, channels_)) {
    if (status.owner != slot.owner) status = {.owner = slot.owner};
    channel = slot.job ? slot.job->channel() : nullptr;
    status.tokens = static_cast<int>(slot.cached.size());
    if (!slot.job) continue;
    status.reply_tokens = slot.job->stats().reply_tokens;
    if (std::exchange(status.task, slot.started) == slot.started) continue;
    status.max_tokens = slot.job->max_tokens();
    status.speculates = !slot.job->stats().sources.empty() && slot.job->max_draft() > 0;
    status.sampling = slot.job->sampling();
  }
}

int Scheduler::active_tokens() const {
  int tokens = 0;
  for (const Slot* slot : active_) tokens += static_cast<int>(slot->job->context().size());
  return tokens;
}

void Scheduler::admit() {
  std::erase_if(waiting_, [](const auto& job) { return job->channel()->cancelled(); });
  for (size_t next = 0; next < waiting_.size() && active_.size() < slots_.size();) {
    const Job& job = *waiting_[next];
    const auto wanted = std::ssize(job.context()) + kHeadroom * (std::ssize(active_) + 1);
    if (!active_.empty() && active_tokens() + wanted > context_size_) return;
    Slot* const slot = choose_slot(job);
    if (slot == nullptr || keeper_.should_wait(job, active_)) {
      ++next;
      continue;
    }
    if (keeper_.awaits_folder(job, *slot, /*may_block=*/active_.empty())) return;
    std::unique_ptr<Job> admitted = std::move(waiting_[next]);
    waiting_.erase(waiting_.begin() + next);
    start(*slot, std::move(admitted));
  }
}

// Any slot can take any text from the cache, but one that holds it already saves a copy, and has its draft model's
// state too. As in llama-server, that is the idle slot with the most of the prompt, if that is a tenth of it; else the
// least recently used.
Slot* Scheduler::choose_slot(const Job& job) {
  if (const auto wanted = job.wanted_slot()) return slots_[*wanted].job ? nullptr : &slots_[*wanted];
  auto idle = slots_ | std::views::filter([](const Slot& slot) { return slot.job == nullptr; });
  Slot& closest = *std::ranges::max_element(idle, {}, [&](const Slot& slot) { return shared_prefix(slot, job); });
  if (10 * shared_prefix(closest, job) >= std::ssize(job.context())) return &closest;
  return &*std::ranges::min_element(idle, {}, &Slot::started);
}

void Scheduler::start(Slot& slot, std::unique_ptr<Job> job) {
  slot.observed = shared_prefix(slot, *job);
  slot.owner = job->owner();
  slot.started = ++jobs_started_;
  slot.job = std::move(job);
  active_.push_back(&slot);
  clear_idle_for(0);
  keeper_.resume(slot);
  slot.job->start(slot.sequence, static_cast<int>(slot.cached.size()));
}

// When the jobs outgrow the context together, the youngest waits, and later goes on from the cache or reads its text
// again. Either leaves its reply as it would have been. Returns the room for each job's drafts.
int Scheduler::make_room() {
  while (active_tokens() > context_size_) {
    Slot& youngest = *active_.back();
    keeper_.keep(youngest);
    waiting_.push_front(vacate(youngest));
    active_.pop_back();
  }
  const int jobs = static_cast<int>(active_.size());
  const int room = std::min(kMaxDrafts, (context_size_ - active_tokens()) / jobs);
  clear_idle_for(jobs * room);
  return room;
}

// Idle slots give up their tokens, least recently used first, until this many fit beside those of the running jobs.
void Scheduler::clear_idle_for(int tokens) {
  int excess = active_tokens() + tokens - context_size_;
  for (const Slot& slot : slots_) excess += slot.job ? 0 : static_cast<int>(slot.cached.size());
  while (excess > 0) {
    Slot& oldest = *std::ranges::min_element(slots_, {}, [](const Slot& slot) {
      return std::pair(slot.job != nullptr || slot.cached.empty(), slot.started);
    });
    const int held = static_cast<int>(oldest.cached.size());
    decoder_.truncate(oldest, std::max(0, held - excess));
    excess -= held - static_cast<int>(oldest.cached.size());
  }
}

void Scheduler::step() {
  try {
    admit();
    if (active_.empty()) return;
    note_activity(1);
    const int room = make_room();
    decoder_.step(active_, room);
    for (Slot* slot : active_) {
      Job& job = *slot->job;
      if (!job.ended() && job.channel()->cancelled()) abandon(job, "the client went away");
      if (job.has_bad_state()) {
        keeper_.discard(*slot);
        continue;
      }
      keeper_.note_step(*slot);
      if (job.ended()) keeper_.keep(*slot);
    }
  } catch (const std::exception& error) {
    for (Slot* slot : active_) {
      decoder_.truncate(*slot, 0);
      if (!slot->job->ended()) abandon(*slot->job, error.what());
    }
  }
  note_activity(0);  // While the jobs that have ended are still there.
  std::erase_if(active_, [&](Slot* slot) { return slot->job->ended() && vacate(*slot); });
}

std::unique_ptr<Job> Scheduler::vacate(Slot& slot) {
  slot.last_text = slot.cached;
  return std::move(slot.job);
}

}  // namespace gallop
