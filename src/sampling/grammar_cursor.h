#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/token.h"
#include "sampling/guidance.h"
#include "tokenizer/tokenizer.h"

namespace xgrammar {
class GrammarMatcher;
}

namespace gallop {

// A reply's place in its grammar. Only advance() moves it; the other methods ask about what could come next.
class GrammarCursor {
 public:
  // `tokenizer` must outlive this.
  GrammarCursor(std::shared_ptr<const Grammar> grammar, const Tokenizer& tokenizer, const std::string& prefill);
  ~GrammarCursor();

  // Throws an Error if the grammar does not permit `token`.
  void advance(Token token);

  bool permits(std::span<const Token> path);
  // One bit for each token, the lowest first: whether it may come next. Far dearer than asking about a few tokens.
  std::span<const uint32_t> mask();
  // The first token of the text that must follow `path`, or kNoToken.
  Token forced(std::span<const Token> path);

 private:
  bool mask_by_search();
  std::string forced_text();

  std::shared_ptr<const Grammar> grammar_;
  const Tokenizer& tokenizer_;
  std::unique_ptr<xgrammar::GrammarMatcher> matcher_;
  std::vector<Token> ahead_;      // What the matcher has read beyond the reply.
  std::vector<Token> suggested_;  // The last path that had forced text after it, and that text.
  std::vector<uint32_t> mask_;
};

}  // namespace gallop
