#pragma once

#include <string_view>

#include "chat/reply/event_queue.h"
#include "chat/tools/signatures.h"

namespace gallop {

// Reads what may be one call. Until it has started, it has made no event, and the bytes can still turn out to be text.
class CallReader {
 public:
  enum class Step {
    kMore,
    kDone,
    kRejected,  // This byte does not belong to the call.
  };

  // A wary reader is for places where text is likelier than a call: it wants the name of a declared tool.
  CallReader(const Signatures& tools, bool wary, EventQueue& out) : tools_(tools), wary_(wary), out_(out) {}
  virtual ~CallReader() = default;

  virtual Step feed(char byte) = 0;
  // The model stopped writing of its own accord. Ends the call if only its closing tags were amiss.
  virtual void end_turn() {}

  bool started() const { return started_; }
  bool ended() const { return ended_; }

 protected:
  bool wary() const { return wary_; }
  bool may_call(std::string_view name) const { return wary_ ? tools_.contains(name) : !name.empty(); }
  const Signatures& tools() const { return tools_; }

  void start(std::string_view name) {
    started_ = true;
    out_.add(ReplyEvent::Kind::kCallStart, name);
  }

  void write(std::string_view arguments) { out_.add(ReplyEvent::Kind::kArguments, arguments); }

  void end() {
    ended_ = true;
    out_.add(ReplyEvent::Kind::kCallEnd);
  }

 private:
  const Signatures& tools_;
  bool wary_;
  EventQueue& out_;
  bool started_ = false;
  bool ended_ = false;
};

}  // namespace gallop
