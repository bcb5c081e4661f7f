#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/json.h"
#include "chat/tools/tool.h"
#include "sampling/grammar_compiler.h"
#include "sampling/guidance.h"

namespace gallop {

// What a request asks of the part of the reply that follows the thought.
struct ReplyShape {
  std::span<const Tool> tools;
  ToolFormat format = ToolFormat::kHermesJson;
  ToolChoice choice;
  bool parallel_calls = true;
  // At most one of these two. They bind an answer that calls no tool.
  std::optional<Json> schema;  // For json_object, {"type": "object"}.
  std::string gbnf;
};

// Null if nothing is constrained. Any schema will do: what cannot be enforced is loosened. Throws an Error for a
// faulty `gbnf`, for both that and a schema, and for a choice that no tool meets.
std::shared_ptr<const Grammar> reply_grammar(const GrammarCompiler& compiler, const ReplyShape& shape,
                                             const ThoughtRules& thought = {});

}  // namespace gallop
