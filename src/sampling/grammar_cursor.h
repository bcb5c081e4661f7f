#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "sampling/guidance.h"
#include "sampling/work_budget.h"
#include "tokenizer/tokenizer.h"

namespace xgrammar {
class GrammarMatcher;
}

namespace gallop {

// A reply's place in its grammar. Only advance() moves it; the other methods ask about what could come next.
//
// A grammar can be made arbitrarily slow to match. So where one takes too long, the methods that choose a token throw
// an Error, and those that look ahead find nothing.
class GrammarCursor {
 public:
  // `tokenizer` must outlive this. Throws an Error if the prefill must fit and does not.
  GrammarCursor(const Guidance& guidance, const Tokenizer& tokenizer);
  ~GrammarCursor();

  // Throws an Error if the grammar does not permit `token`.
  void advance(Token token, bool in_thought);

  bool permits(Token token);
  // One bit for each token, the lowest first: whether it may come next. Far dearer than asking about a few tokens.
  std::span<const uint32_t> mask();

  // Whether `reply` would be a whole one, in place of this.
  bool matches(std::string_view reply);

  bool foresees(std::span<const Token> path);
  // The first token of the text that must follow `path`, or kNoToken.
  Token forced(std::span<const Token> path);

  // The milliseconds that matching has taken since this was last asked.
  double report_ms();

 private:
  bool walk(std::span<const Token> path, WorkBudget& budget);
  bool mask_by_search();
  void mask_by_xgrammar();
  std::string forced_text();
  bool has_said_last_words() const;
  void check_budget() const;

  std::shared_ptr<const Grammar> grammar_;
  const Tokenizer& tokenizer_;
  std::unique_ptr<xgrammar::GrammarMatcher> matcher_;
  std::vector<Token> ahead_;      // What the matcher has read beyond the reply.
  std::vector<Token> suggested_;  // The last path that had forced text after it, and that text.
  std::vector<uint32_t> mask_;
  std::string last_words_;
  std::string answer_end_;  // Enough of it to hold the last words.
  WorkBudget choosing_;
  WorkBudget drafting_;
};

}  // namespace gallop
