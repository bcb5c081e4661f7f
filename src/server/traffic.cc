#include "server/traffic.h"

#include <algorithm>

#include "base/log.h"
#include "server/api_error.h"

namespace gallop {
namespace {

[[noreturn]] void refuse_for_shutdown() { throw ApiError(503, "the server is shutting down"); }

}  // namespace

std::shared_ptr<void> Traffic::admit(Entry entry) {
  std::unique_lock lock(mutex_);
  check_admitting();
  if (choices_ + entry.choices > kMaxQueued) {
    throw ApiError(503, std::format("the queue is full: {} replies run or wait, of at most {}", choices_, kMaxQueued));
  }
  const auto place = entries_.insert(entries_.end(), std::move(entry));
  choices_ += place->choices;
  lock.unlock();
  return {nullptr, [this, place](void*) {
            const std::lock_guard leaving(mutex_);
            choices_ -= place->choices;
            entries_.erase(place);
            left_.notify_all();
          }};
}

bool Traffic::end_thought(std::string_view id, int owner) {
  const std::lock_guard lock(mutex_);
  const auto entry = std::ranges::find(entries_, id, &Entry::id);
  if (entry == entries_.end() || entry->owner != owner || !entry->end_thought) return false;
  entry->end_thought();
  return true;
}

void Traffic::drain(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  state_ = State::kDraining;
  if (!left_.wait_for(lock, patience, [&] { return entries_.empty(); })) {
    log::warning("unfinished requests that are cut off: {}", entries_.size());
  }
  state_ = State::kStopped;
}

void Traffic::check_admitting() const {
  if (state_ != State::kAdmitting) refuse_for_shutdown();
}

void Traffic::check_running() const {
  if (state_ == State::kStopped) refuse_for_shutdown();
}

}  // namespace gallop
