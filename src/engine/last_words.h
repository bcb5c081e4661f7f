#pragma once

#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "engine/channel.h"

namespace gallop {

// Fails the unfinished requests, with the cause, when a device brings the process down. The engine's own thread cannot:
// it is then stuck inside ggml.
class LastWords {
 public:
  LastWords();
  ~LastWords();

  void add_listener(const std::shared_ptr<Channel>& channel);

 private:
  void say(std::string_view cause);

  std::mutex mutex_;
  std::vector<std::weak_ptr<Channel>> listeners_;
};

}  // namespace gallop
