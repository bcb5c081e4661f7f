#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "chat/message.h"

namespace gallop {

struct ReplySyntax;

// A call is kCallStart, any number of kArguments, then kCallEnd unless it broke off. Nothing comes between them.
struct ReplyEvent {
  enum class Kind { kReasoning, kContent, kCallStart, kArguments, kCallEnd };

  Kind kind;
  std::string text;  // Valid UTF-8. For kCallStart, the tool's whole name. Empty for kCallEnd alone.
  int call = 0;      // For the last three kinds: which call of the reply, from 0.

  bool operator==(const ReplyEvent&) const = default;
};

enum class ReplyEnd {
  kEndOfTurn,  // The model ended it, or wrote a stop string.
  kCutShort,   // A limit did.
};

enum class ReplyOutcome {
  kText,        // No call.
  kCalls,       // At least one call, and all are whole.
  kBrokenCall,  // A call's arguments stop short. Report `length`, however the reply ended.
};

// Splits one reply into reasoning, content and calls as it is written. How the bytes are cut into pieces changes
// nothing but where the events are cut. No output makes it throw.
class ReplyParser {
 public:
  explicit ReplyParser(std::shared_ptr<const ReplySyntax> syntax);
  ReplyParser(ReplyParser&&) noexcept;
  ReplyParser& operator=(ReplyParser&&) noexcept;
  ~ReplyParser();

  // `bytes` may end inside a character or a tag. If the thought's closing tag was not the model's own, say so when
  // feeding it, or before.
  std::vector<ReplyEvent> feed(std::string_view bytes, bool thought_was_forced_shut = false);
  // Gives up what was held back. Call it once, last.
  std::vector<ReplyEvent> finish(ReplyEnd end);

  // All events so far, joined.
  const ChatMessage& message() const;
  ReplyOutcome outcome() const;

 private:
  class Machine;
  std::unique_ptr<Machine> machine_;
};

}  // namespace gallop
