#pragma once

#include <memory>
#include <string>

#include "base/json.h"
#include "engine/request.h"
#include "server/served_model.h"

namespace gallop {

// Words one reply as an API wants it.
class ReplyFormat {
 public:
  virtual ~ReplyFormat() = default;

  // The body of a reply that is not streamed. `reply` is all the updates in one.
  virtual Json whole(const Update& reply) const = 0;
  // The events that open a stream, and those for each update.
  virtual std::string opening() const { return {}; }
  virtual std::string events(const Update& update) const = 0;
  virtual std::string overflow_message(const ContextOverflow& overflow) const { return overflow.what(); }
};

struct Submission {
  Request request;
  std::unique_ptr<ReplyFormat> format;
};

// A dialect translates the body of a request. It throws an Error for one that it cannot.
using Dialect = Submission (*)(const Json& body, const ServedModel& model);

Submission native_completion(const Json& body, const ServedModel& model);
Submission openai_completion(const Json& body, const ServedModel& model);
Submission openai_chat(const Json& body, const ServedModel& model);

// A server-sent event.
std::string data_event(std::string_view data);

inline double ratio(double a, double b, double otherwise = 0) { return b > 0 ? a / b : otherwise; }

// llama-server's `timings`, and what speculation did.
Json timings_json(const Stats& stats);

}  // namespace gallop
