#pragma once

#include "chat/reply/reply_parser.h"

namespace gallop {

// Splits a stretch of a reply into content and calls.
class CallScanner {
 public:
  virtual ~CallScanner() = default;

  virtual void feed(char byte) = 0;
  virtual void finish(ReplyEnd end) = 0;

  // Whether a call broke off, perhaps before its name.
  bool broken() const { return broken_; }

 protected:
  bool broken_ = false;
};

}  // namespace gallop
