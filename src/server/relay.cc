#include "server/relay.h"

#include <chrono>
#include <utility>

#include "server/api_error.h"
#include "server/json_io.h"

namespace gallop {
namespace {

constexpr std::chrono::milliseconds kPollInterval{50};
// Clients and proxies give up on a stream that is silent for 30 s, as it is in the queue or over a long prompt.
constexpr std::chrono::seconds kKeepAliveInterval{10};

}  // namespace

Relay::Relay(Generation generation, std::unique_ptr<ReplyFormat> format, std::function<bool()> client_left,
             std::stop_token shutdown, Metrics& metrics)
    : generation_(std::move(generation)),
      format_(std::move(format)),
      client_left_(std::move(client_left)),
      shutdown_(std::move(shutdown)),
      metrics_(metrics) {}

Relay::~Relay() {
  if (uncounted_) metrics_.add(*uncounted_);
}

HttpReply Relay::collect() {
  Update reply;
  while (!reply.ending) {
    if (std::optional<Update> update = poll()) {
      reply.tokens.append_range(update->tokens);
      reply.text += update->text;
      reply.stats = std::move(update->stats);
      reply.ending = std::move(update->ending);
    }
  }
  return {.body = to_text(format_->whole(reply))};
}

void Relay::stream(const Send& send) try {
  send(format_->opening());
  auto last_sent = std::chrono::steady_clock::now();
  for (bool ended = false; !ended;) {
    const std::optional<Update> update = poll();
    const std::string events = update ? format_->events(*update) : "";
    const auto now = std::chrono::steady_clock::now();
    if (!events.empty() || now - last_sent >= kKeepAliveInterval) {
      send(events.empty() ? ": keep-alive\n\n" : events);
      last_sent = now;
    }
    ended = update && update->ending;
  }
} catch (const ApiError& error) {
  send(data_event(error.reply().body));
} catch (const std::exception& error) {
  send(data_event(ApiError(500, error.what()).reply().body));
}

std::optional<Update> Relay::poll() {
  if (shutdown_.stop_requested()) throw ApiError(503, "the server is shutting down");
  if (client_left_()) throw ApiError(400, "the client closed its connection");
  std::optional<Update> update = generation_.next(kPollInterval);
  if (!update) return update;
  uncounted_ = update->stats;
  if (update->ending) {
    metrics_.add(*std::exchange(uncounted_, std::nullopt));
    if (update->ending->reason == StopReason::kFailure) throw ApiError(500, update->ending->detail);
  }
  return update;
}

}  // namespace gallop
