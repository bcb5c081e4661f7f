#pragma once

#include <memory>
#include <string>

namespace gallop {

struct Grammar;  // Made by GrammarCompiler.

// Watches a thought for tokens that repeat with a fixed period. Lengths are in tokens.
struct LoopGuard {
  enum class Mode { kOff, kForceClose, kStop };

  Mode mode = Mode::kForceClose;
  int min_tokens = 1024;  // A shorter thought is left alone.
  int window = 2048;      // How far back a check looks.
  int max_period = 512;
  int min_coverage = 768;  // How long the repeating stretch must be.
  int check_interval = 32;
  int interventions = 1;  // With 0, a loop stops the reply. A reply has one thought, so more than 1 act as 1.

  // Throws an Error naming a setting that is out of range.
  void validate() const;
};

// How a reply thinks. A thought comes first or not at all, and ends at the first closing tag.
struct ThoughtRules {
  std::string open_tag;   // Empty if the model may not open a thought by itself.
  std::string close_tag;  // Empty if the reply has no thought.
  bool opened = false;    // Whether the prompt ends inside the thought.
  int budget = -1;        // The most tokens that the model may think; negative is no limit.
  std::string message;    // Forced in before the closing tag, when the thought is cut short.
  LoopGuard loop_guard;
  std::string call_tag;   // The turn may end inside a thought only after this, which starts a tool call.
  bool is_apart = false;  // Whether the client gets the thought apart from the answer.
};

// What a reply must obey, besides its sampling parameters. The default is no constraint.
struct Guidance {
  std::shared_ptr<const Grammar> grammar;  // Of the whole reply, thought included.
  ThoughtRules thought;
  std::string prefill;  // The start of the reply, if the prompt already holds it. The grammar resumes after it.
  bool prefill_must_fit = true;  // If not, the grammar starts afresh after one that does not.
  std::string last_words;        // Once an answer ends in these, the turn may end, wherever the grammar stands.
};

}  // namespace gallop
