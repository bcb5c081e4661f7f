#pragma once

#include <optional>
#include <string>

#include "chat/reply/call_scanner.h"
#include "chat/reply/json_call.h"

namespace gallop {

// Finds Llama 3's calls, which have no tags: a reply is either calls to declared tools, or content.
class LlamaScanner : public CallScanner {
 public:
  LlamaScanner(const Signatures& tools, EventQueue& out) : tools_(tools), out_(out) {}

  void feed(char byte) override;
  void finish(ReplyEnd end) override;

 private:
  enum class State {
    kWaiting,
    kTag,
    kJson,
    kPython,  // After <|python_tag|>, in what may be NAME.call(key="value").
    kText,
    kDamage,
  };

  void wait(char byte);
  void read_json(char byte);
  bool read_python_call();
  void become_text();

  const Signatures& tools_;
  EventQueue& out_;
  State state_ = State::kWaiting;
  std::optional<JsonCall> call_;
  std::string held_;
  std::string tag_;
  bool after_python_tag_ = false;
};

}  // namespace gallop
