#include "engine/channel.h"

namespace gallop {

void Channel::send(const Update& update) {
  {
    const std::lock_guard lock(mutex_);
    waiting_.append(update);
    has_news_ = true;
    ended_ = update.ending.has_value();
  }
  sent_.notify_one();
}

void Channel::fail(std::string cause) {
  {
    const std::lock_guard lock(mutex_);
    if (!waiting_.ending) waiting_.ending = {StopReason::kFailure, std::move(cause)};
    has_news_ = true;
  }
  sent_.notify_one();
}

std::optional<Update> Channel::receive(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  if (!sent_.wait_for(lock, timeout, [&] { return has_news_; })) return std::nullopt;
  has_news_ = false;
  Update update = waiting_;  // A copy, so that the engine keeps its buffers.
  waiting_.clear();
  return update;
}

}  // namespace gallop
