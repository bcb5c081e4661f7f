#include "engine/last_words.h"

#include <chrono>
#include <functional>
#include <thread>

#include "backend/device.h"

namespace gallop {

LastWords::LastWords() { on_device_failure(std::bind_front(&LastWords::say, this)); }

LastWords::~LastWords() { on_device_failure({}); }

void LastWords::add_listener(const std::shared_ptr<Channel>& channel) {
  const std::lock_guard lock(mutex_);
  std::erase_if(listeners_, [](const auto& each) { return each.expired(); });
  listeners_.push_back(channel);
}

// It goes on for a second, for the clients to be written to, and for requests that arrive meanwhile.
void LastWords::say(std::string_view cause) {
  for (int round = 0; round < 10; ++round) {
    {
      const std::lock_guard lock(mutex_);
      for (const auto& listener : std::exchange(listeners_, {})) {
        if (const auto channel = listener.lock()) channel->fail(std::string(cause));
      }
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
}

}  // namespace gallop
