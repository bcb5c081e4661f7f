#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "chat/reply/reply_parser.h"

namespace gallop {

// Collects events, joining neighbouring pieces of one text and numbering the calls.
class EventQueue {
 public:
  using Kind = ReplyEvent::Kind;

  void add(Kind kind, std::string_view text = {}) {
    const bool is_piece = kind != Kind::kCallStart && kind != Kind::kCallEnd;
    if (is_piece && text.empty()) return;
    if (kind == Kind::kCallStart) ++calls_;
    if (is_piece && !events.empty() && events.back().kind == kind) {
      events.back().text += text;
    } else {
      const bool of_call = kind != Kind::kReasoning && kind != Kind::kContent;
      events.push_back({.kind = kind, .text = std::string(text), .call = of_call ? calls_ - 1 : 0});
    }
  }

  std::vector<ReplyEvent> events;

 private:
  int calls_ = 0;
};

}  // namespace gallop
