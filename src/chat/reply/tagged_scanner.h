#pragma once

#include <memory>
#include <string>

#include "chat/reply/call_reader.h"
#include "chat/reply/call_scanner.h"
#include "chat/reply/reply_syntax.h"

namespace gallop {

// Finds the calls between `<tool_call>` tags. Models of either format stray into the other, so both XML and JSON may
// stand there. The white space around a call is dropped.
class TaggedScanner : public CallScanner {
 public:
  // Inside a thought, a call must start its line and name a declared tool.
  TaggedScanner(const ReplySyntax& syntax, bool in_thought, EventQueue& out)
      : syntax_(syntax), in_thought_(in_thought), out_(out) {}

  void feed(char byte) override;
  void finish(ReplyEnd end) override;

  // How many of the latest bytes may yet turn out to be text.
  size_t held() const { return held_.size() + tag_.size(); }

 private:
  enum class Place {
    kText,
    kOpened,      // After `<tool_call>`.
    kAfterCall,   // Before `</tool_call>`.
    kAfterClose,  // After it.
    kDamage,      // In a call that broke off.
  };

  void scan_tag(char byte);
  void scan_plain(char byte);
  void read_tag(std::string_view tag);
  void read_call(char byte);
  void skip_damage(char byte);
  void release();

  const ReplySyntax& syntax_;
  bool in_thought_;
  EventQueue& out_;
  Place place_ = Place::kText;
  std::unique_ptr<CallReader> call_;
  std::string held_;  // White space, then the opening of what may be a call.
  std::string tag_;   // The start of one.
  bool has_spoken_ = false;
  bool has_called_ = false;
  bool is_wrapped_ = false;
  bool opened_on_own_line_ = false;
};

}  // namespace gallop
