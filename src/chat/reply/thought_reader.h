#pragma once

#include <optional>
#include <string>
#include <vector>

#include "chat/reply/tagged_scanner.h"

namespace gallop {

// Turns the inside of a thought into reasoning, without the white space at its ends.
//
// Models sometimes make their call before they close the thought. Only the end of the turn shows whether it was meant,
// so calls that end the thought are held back until then.
class ThoughtReader {
 public:
  ThoughtReader(const ReplySyntax& syntax, EventQueue& out);

  void feed(std::string_view bytes);
  void close(ReplyEnd end);

  // After close(), one of these settles what was held back. The first is for a turn that ended with nothing else.
  void make_calls();
  void keep_as_reasoning();

 private:
  void read_scanner_events();
  void release(size_t size);

  EventQueue& out_;
  EventQueue scanned_;
  std::optional<TaggedScanner> scanner_;
  std::string held_;
  std::string blanks_;             // Released, but written only if more follows.
  std::vector<ReplyEvent> calls_;  // The latest run of calls.
  bool text_follows_calls_ = false;
  bool has_begun_;
};

}  // namespace gallop
