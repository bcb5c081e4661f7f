#include "server/relay.h"

#include <chrono>
#include <utility>

#include "server/json_io.h"

namespace gallop {
namespace {

using namespace std::chrono_literals;

// How soon a disconnect or a shutdown is noticed while the engine is silent.
constexpr auto kPollInterval = 20ms;

bool cut_short(StopReason reason) { return reason != StopReason::kEndOfTurn && reason != StopReason::kStopString; }

Finish finish_of(StopReason reason, ReplyOutcome outcome) {
  if (cut_short(reason) || outcome == ReplyOutcome::kBrokenCall) return Finish::kLength;
  if (outcome == ReplyOutcome::kCalls) return Finish::kCalls;
  return reason == StopReason::kStopString ? Finish::kStopString : Finish::kEndOfTurn;
}

class Relay {
 public:
  Relay(Submission& submission, const HttpRequest& request, Engine& engine, Traffic& traffic)
      : traffic_(traffic), client_left_(request.client_left), delivery_(submission.delivery) {
    Traffic::Entry entry{submission.format->id(), request.owner, submission.choices()};
    if (delivery_.controllable) entry.end_thought = [this] { end_thoughts(); };
    place_ = traffic.admit(std::move(entry));
    for (int index = 0; index < submission.choices(); ++index) {
      Request choice = submission.choice(index);
      choice.owner = request.owner;
      choices_.push_back({engine.submit(std::move(choice))});
      if (submission.syntax) choices_.back().parser.emplace(submission.syntax);
    }
    unfinished_ = choices_.size();
    format_ = std::move(submission.format);
  }

  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;

  ~Relay() {
    for (const Choice& choice : choices_) {
      if (choice.uncounted) traffic_.metrics().add(*choice.uncounted);
    }
  }

  HttpReply collect() {
    std::vector<Delta> totals(choices_.size());
    while (unfinished_ > 0) {
      for (const Delta& delta : poll()) {
        Delta& total = totals[delta.choice];
        total.choice = delta.choice;
        total.update.append(delta.update);
        total.events.append_range(delta.events);
        total.finish = delta.finish;
      }
    }
    return {.body = to_text(format_->whole(totals))};
  }

  void stream(const Send& send) try {
    send(format_->opening());
    auto last_sent = std::chrono::steady_clock::now();
    while (unfinished_ > 0) {
      std::string events;
      for (const Delta& delta : poll()) events += format_->events(delta);
      const auto now = std::chrono::steady_clock::now();
      if (events.empty() && !(delivery_.longest_silence && now - last_sent >= *delivery_.longest_silence)) continue;
      send(events.empty() ? format_->keep_alive() : events);
      last_sent = now;
    }
  } catch (const ApiError& error) {
    send(format_->failure(error));
  } catch (const std::exception& error) {
    send(format_->failure(ApiError(500, error.what())));
  }

 private:
  struct Choice {
    Generation generation;
    std::optional<ReplyParser> parser;
    std::optional<Stats> uncounted;  // So that a request that is cut off counts too.
    bool ended = false;
  };

  // What has come, after a short wait if nothing has. Throws an ApiError if the request cannot go on.
  std::vector<Delta> poll() {
    traffic_.check_running();
    if (client_left_()) throw ApiError(400, "the client closed its connection");
    std::vector<Delta> deltas;
    // Choices that run together advance in the same passes, so it is enough to wait for the first.
    auto wait = kPollInterval;
    for (int index = 0; index < std::ssize(choices_); ++index) {
      if (choices_[index].ended) continue;
      if (std::optional<Update> update = choices_[index].generation.next(std::exchange(wait, 0ms))) {
        deltas.push_back(read(index, *std::move(update)));
      }
    }
    return deltas;
  }

  Delta read(int index, Update update) {
    auto& [generation, parser, uncounted, ended] = choices_[index];
    Delta delta{index, std::move(update)};
    uncounted = delta.update.stats;
    if (parser) delta.events = parser->feed(delta.update.text, delta.update.thought_was_forced_shut);
    if (!delta.update.ending) return delta;

    const auto& [reason, detail, slot, is_requests_fault] = *delta.update.ending;
    traffic_.metrics().add(*std::exchange(uncounted, std::nullopt));
    if (reason == StopReason::kFailure) throw ApiError(is_requests_fault ? 400 : 500, detail);
    if (parser)
      delta.events.append_range(parser->finish(cut_short(reason) ? ReplyEnd::kCutShort : ReplyEnd::kEndOfTurn));
    delta.finish = finish_of(reason, parser ? parser->outcome() : ReplyOutcome::kText);
    delta.last = --unfinished_ == 0;
    ended = true;
    return delta;
  }

  void end_thoughts() const {
    for (const Choice& choice : choices_) choice.generation.end_thought();
  }

  Traffic& traffic_;
  std::function<bool()> client_left_;
  Delivery delivery_;
  std::unique_ptr<ReplyFormat> format_;
  std::vector<Choice> choices_;
  size_t unfinished_ = 0;
  std::shared_ptr<void> place_;  // Last, so that no other thread can reach the choices as they are destroyed.
};

}  // namespace

HttpReply relay(Submission submission, const HttpRequest& request, Engine& engine, Traffic& traffic) try {
  const auto running = std::make_shared<Relay>(submission, request, engine, traffic);
  if (!submission.delivery.streamed) return running->collect();
  return {.stream = [running](const Send& send) { running->stream(send); }};
} catch (const ContextOverflow& overflow) {
  return submission.format->overflow(overflow, submission.delivery.streamed);
}

}  // namespace gallop
