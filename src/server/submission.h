#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/json.h"
#include "chat/reply/reply_parser.h"
#include "engine/request.h"
#include "server/api_error.h"

// What lies between the dialects and the engine: one kind of request, and one stream of deltas.
namespace gallop {

enum class Finish { kEndOfTurn, kStopString, kCalls, kLength };

// What one choice has produced since its last delta.
struct Delta {
  int choice = 0;
  Update update;
  std::vector<ReplyEvent> events;  // For a chat, the text of the update as the parser read it.
  std::optional<Finish> finish;
  bool last = false;  // Of all the choices.
};

// Words one reply as an API wants it.
class ReplyFormat {
 public:
  // The id is random, after its prefix.
  explicit ReplyFormat(std::string_view id_prefix);
  virtual ~ReplyFormat() = default;

  const std::string& id() const { return id_; }

  // The body of a reply that is not streamed, given one delta for the whole of each choice.
  virtual Json whole(std::span<const Delta> choices) = 0;

  // These give the events of a stream.
  virtual std::string opening() { return {}; }
  virtual std::string events(const Delta& delta) = 0;
  virtual std::string keep_alive() { return ": keep-alive\n\n"; }
  virtual std::string failure(const ApiError& error);

  // Clients know an overflow by its wording, and shorten the conversation.
  virtual HttpReply overflow(const ContextOverflow& cause, bool streamed);

 protected:
  // llama-server's error for it, with `addition` after the message.
  static HttpReply overflow_error(const ContextOverflow& cause, std::string_view addition);

 private:
  std::string id_;
};

struct Delivery {
  bool streamed = false;
  std::optional<std::chrono::duration<float>> longest_silence;
  bool controllable = false;  // Whether its owner may end the thought from outside.
};

struct Submission {
  Request request;  // But for its prompt.
  std::vector<std::vector<Token>> prompts;
  int choices_per_prompt = 1;
  std::shared_ptr<const ReplySyntax> syntax;  // Null unless it is a chat.
  Delivery delivery;
  std::unique_ptr<ReplyFormat> format;

  int choices() const { return static_cast<int>(prompts.size()) * choices_per_prompt; }
  Request choice(int index) const;
};

// The first choice of a prompt keeps the request's seed. The others are clear of the seeds that clients count through.
inline uint64_t choice_seed(uint64_t seed, uint64_t choice_of_prompt) { return seed + (choice_of_prompt << 32); }

std::string random_id(std::string_view prefix);

// Server-sent events, without and with a name.
std::string data_event(std::string_view data);
std::string named_event(std::string_view name, std::string_view data);

}  // namespace gallop
