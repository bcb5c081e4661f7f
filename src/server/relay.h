#pragma once

#include <functional>
#include <stop_token>

#include "engine/engine.h"
#include "server/dialect.h"
#include "server/http.h"
#include "server/metrics.h"

namespace gallop {

// Carries one running request to its client. Destroying it cancels the request.
class Relay {
 public:
  Relay(Generation generation, std::unique_ptr<ReplyFormat> format, std::function<bool()> client_left,
        std::stop_token shutdown, Metrics& metrics);
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay();

  // Waits for the whole reply. Throws an ApiError if it fails or is cut off.
  HttpReply collect();
  // Sends each update as it comes, and a failure as the last event.
  void stream(const Send& send);

 private:
  // The next update, or nothing after a short wait. Throws an ApiError if the request cannot go on.
  std::optional<Update> poll();

  Generation generation_;
  std::unique_ptr<ReplyFormat> format_;
  std::function<bool()> client_left_;
  std::stop_token shutdown_;
  Metrics& metrics_;
  std::optional<Stats> uncounted_;  // So that a request that is cut off counts too.
};

}  // namespace gallop
