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
  void send(const Update& update);
  // Ends the reply, unless it has ended. Any thread may call this.
  void fail(std::string cause);
  std::optional<Update> receive(std::chrono::milliseconds timeout);

  // Whether the last update has been sent.
  bool ended() const { return ended_; }

  void cancel() { cancelled_ = true; }
  bool cancelled() const { return cancelled_; }
  void ask_to_end_thought() { ends_thought_ = true; }
  // True once for each asking.
  bool asked_to_end_thought() { return ends_thought_.exchange(false); }

 private:
  std::mutex mutex_;
  std::condition_variable sent_;
  Update waiting_;
  bool has_news_ = false;
  std::atomic<bool> ended_ = false;
  std::atomic<bool> cancelled_ = false;
  std::atomic<bool> ends_thought_ = false;
};

}  // namespace gallop
