#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/token.h"
#include "sampling/guidance.h"
#include "tokenizer/tokenizer.h"

namespace gallop {

// Whether `tokens` end in a loop, by the guard's window, period and coverage. A loop goes round at least twice.
bool ends_in_loop(std::span<const Token> tokens, const LoopGuard& guard);

// Follows a reply's thought, and ends it when the budget is spent or it loops.
class Thought {
 public:
  // `tokenizer` must outlive this. Throws an Error if a setting is out of range.
  Thought(ThoughtRules rules, const Tokenizer& tokenizer);

  void advance(Token token);
  // Does nothing outside the thought.
  void end();
  // Ends the thought if it is open, and awaits an answer.
  void demand_answer();

  bool is_open() const { return place_.phase == Phase::kThinking; }
  bool was_forced_shut() const { return was_forced_shut_; }
  // Whether the loop guard wants the reply to end here.
  bool gave_up() const { return gave_up_; }
  // Whether the thought was ended by force or an answer demanded, and nothing but a few blanks has come since.
  bool awaits_answer() const { return blanks_left_ > 0; }
  // How much of the last token's start belongs to the thought, its tags or the white space after them.
  size_t bytes_of_last_token() const { return bytes_of_last_token_; }

  // Whether a turn that ended here would have neither an answer nor a call.
  bool would_say_nothing() const { return is_open() && (rules_.call_tag.empty() || !text_.contains(rules_.call_tag)); }
  // If the calls of a turn that ended here would be taken from its thought: a reply with that text as its answer.
  std::optional<std::string> as_answer() const;

  // The token that must follow `path`, or kNoToken if the model may choose; nothing if `path` itself defies a forced
  // ending. This does not foresee loops.
  std::optional<Token> dictated(std::span<const Token> path) const;

 private:
  enum class Phase { kUndecided, kThinking, kClosing, kAnswering };

  struct Place {
    Phase phase;
    size_t matched = 0;     // Bytes of the awaited tag; or while closing, tokens of the ending.
    int tokens = 0;         // Of the thought.
    int missing_bytes = 0;  // Of the last character.
    int overdue = 0;        // Tokens since the thought should have ended.
    bool cut_short = false;
  };

  bool is_due(const Place& place) const;
  Token dictated_at(const Place& place) const;
  size_t step(Place& place, Token token) const;
  void read(Place& place, char byte) const;
  void guard(Token token);

  ThoughtRules rules_;
  const Tokenizer& tokenizer_;
  std::vector<Token> ending_;  // The message and the closing tag.
  Place place_;
  std::vector<Token> history_;
  std::string text_;  // Kept only where it may hold a call.
  size_t bytes_of_last_token_ = 0;
  int blanks_left_ = 0;
  bool is_unanswered_ = false;  // There is a thought, and only white space after it.
  bool has_demanded_answer_ = false;
  bool was_forced_shut_ = false;
  bool gave_up_ = false;
};

}  // namespace gallop
