#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/token.h"
#include "chat/chat_request.h"
#include "chat/reply/reply_parser.h"
#include "sampling/grammar_compiler.h"
#include "sampling/guidance.h"
#include "tokenizer/tokenizer.h"

namespace gallop {

// What it takes to generate and read the replies to one request.
struct PreparedChat {
  std::vector<Token> prompt;
  Guidance guidance;
  std::vector<Token> spelled_tokens;  // The control tokens whose spelling the parser must see.
  std::shared_ptr<const ReplySyntax> syntax;

  // One for each choice.
  ReplyParser make_parser() const { return ReplyParser(syntax); }
};

// One model's way of chatting, learnt from its template. Immutable, so any thread may use it. A request that makes no
// sense, or that the template refuses, throws an Error.
class Chat {
 public:
  // `source` is a Jinja template or one of builtin_template_names(); empty means ChatML. Throws an Error for a syntax
  // error or an unknown name. The tokenizer must outlive this.
  Chat(std::string source, const Tokenizer& tokenizer, GrammarCompiler grammars);

  PreparedChat prepare(const ChatRequest& request) const;
  // The prompt alone, as text or tokens. Neither compiles a grammar.
  std::string render(const ChatRequest& request) const;
  std::vector<Token> encode(const ChatRequest& request) const;

  const std::string& source() const;
  // The `chat_template_caps` of /props.
  Json capabilities() const;
  // For the log, such as "tool calls in Qwen XML, reasoning in <think>".
  std::string description() const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

}  // namespace gallop
