#pragma once

#include "chat/chat_request.h"
#include "chat/reply/tags.h"
#include "chat/tools/signatures.h"
#include "chat/tools/tool.h"

namespace gallop {

// Where a prompt leaves the model.
enum class ReplyStart {
  kFresh,         // At the start of its turn.
  kThought,       // Just after the opening tag.
  kMidThought,    // In a thought that the client began.
  kAfterThought,  // Just after the closing tag.
  kMidAnswer,     // In an answer that the client began.
};

// What the replies to one request may hold. The default reads everything as content.
struct ReplySyntax {
  ThoughtTags thought;
  ReplyStart start = ReplyStart::kFresh;
  ReasoningFormat reasoning_format = ReasoningFormat::kSeparate;
  ToolFormat tool_format = ToolFormat::kHermesJson;
  Signatures tools;              // With none, nothing is a call.
  bool one_call = false;         // Whether calls after the first are dropped.
  bool answer_is_bound = false;  // By a schema or a grammar. Then an answer that starts as text holds no call.
};

}  // namespace gallop
