#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>

#include "engine/request.h"

namespace gallop {

// Carries a request's updates from the engine's thread to the client's. A slow reader gets them merged, and never holds
// the engine up.
class Channel {
 public:
  void send(std::span<const Token> tokens, std::string_view text, const Stats& stats, std::optional<Ending> ending);
  std::optional<Update> receive(std::chrono::milliseconds timeout);

  void cancel() { cancelled_ = true; }
  bool cancelled() const { return cancelled_; }

 private:
  std::mutex mutex_;
  std::condition_variable sent_;
  Update waiting_;
  bool has_news_ = false;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace gallop
