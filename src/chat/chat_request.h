#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "chat/message.h"
#include "chat/tools/tool.h"
#include "sampling/guidance.h"

namespace gallop {

// Where a reply's thought goes.
enum class ReasoningFormat {
  kSeparate,   // Into reasoning. Flags call this `deepseek` or `auto`.
  kInContent,  // Into content, between its tags: `none`.
  kBoth,       // `deepseek-legacy`.
};

struct ReasoningOptions {
  std::optional<bool> enabled;  // Absent leaves it to the template.
  // Such as "high"; the template gets the nearest level that it takes. "none" turns thinking off, and "" or "default"
  // leaves the level to the template.
  std::string effort;
  std::optional<bool> preserve;  // Whether earlier turns keep their reasoning. Absent leaves it to the template.
  ReasoningFormat format = ReasoningFormat::kSeparate;
  int budget = -1;             // In tokens; negative is no limit.
  std::string budget_message;  // Forced in before the closing tag.
  LoopGuard loop_guard;
};

// Whether the reply continues a final message of the assistant. The reply never repeats what it continues.
enum class Prefill {
  kOff,
  kAuto,       // If a generation prompt is wanted, other messages precede it and it makes no call.
  kContent,    // Always; there must be such a message. `add_generation_prompt` is ignored.
  kReasoning,  // Likewise, but inside its thought.
};

// What every chat API asks for.
struct ChatRequest {
  std::vector<ChatMessage> messages;
  int images = 0;  // The marks with lower numbers become image_token()s; see image_marks.h.

  std::vector<Tool> tools;
  ToolChoice tool_choice;
  bool parallel_calls = true;

  std::optional<Json> response_schema;  // The answer is JSON of this schema; {"type": "object"} allows any object.
  std::string grammar;                  // Or else it follows this GBNF.

  ReasoningOptions reasoning;
  Json template_variables = Json::object();  // These win over what `reasoning` sets.
  bool add_generation_prompt = true;
  Prefill prefill = Prefill::kAuto;
  bool skip_parsing = false;  // The whole reply is content.
};

}  // namespace gallop
