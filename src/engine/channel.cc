#include "engine/channel.h"

#include <utility>

namespace gallop {

void Channel::send(std::span<const Token> tokens, std::string_view text, const Stats& stats,
                   std::optional<Ending> ending) {
  {
    const std::lock_guard lock(mutex_);
    waiting_.tokens.append_range(tokens);
    waiting_.text += text;
    waiting_.stats = stats;
    waiting_.ending = std::move(ending);
    has_news_ = true;
  }
  sent_.notify_one();
}

std::optional<Update> Channel::receive(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  if (!sent_.wait_for(lock, timeout, [&] { return has_news_; })) return std::nullopt;
  has_news_ = false;
  Update update = waiting_;  // A copy, so that the engine keeps its buffers.
  waiting_.tokens.clear();
  waiting_.text.clear();
  return update;
}

}  // namespace gallop
