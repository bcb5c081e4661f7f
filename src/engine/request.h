#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/token.h"
#include "sampling/params.h"

namespace gallop {

struct Request {
  std::vector<Token> prompt;
  SamplingParams sampling;
  std::optional<int> max_tokens;  // Absent: until the turn ends or the context is full. 0 only fills the cache.
  std::vector<std::string> stop;  // The reply ends before the first of these.
  bool cache_prompt = true;       // Reuse what an earlier request computed of this prompt.
  std::optional<int> max_draft;   // Lowers the depth of drafts for this request; 0 turns drafting off.
  int owner = 0;  // Requests share cached prompts and drafting history only if they have the same owner.
};

// The prompt leaves no room for a reply. Each API has its own wording for this, which clients match.
class ContextOverflow : public Error {
 public:
  ContextOverflow(int prompt, int context)
      : Error(std::format("request ({} tokens) exceeds the available context size ({} tokens), try increasing it",
                          prompt, context)),
        prompt_tokens(prompt),
        context_size(context) {}

  int prompt_tokens;
  int context_size;
};

struct SourceStats {
  std::string name;  // "history", "recycle" or "draft-model".
  int drafted = 0;
  int accepted = 0;
};

// The steps that checked a draft at one depth, and those that accepted it.
struct PositionStats {
  int drafted = 0;
  int accepted = 0;
};

struct Stats {
  int cached_tokens = 0;  // Of the prompt, reused.
  int prompt_tokens = 0;  // Of the prompt, computed now.
  double prompt_ms = 0;   // Up to the first token of the reply.
  int reply_tokens = 0;
  double reply_ms = 0;                   // From the first token to the last.
  int steps = 0;                         // Passes of the model after the first token.
  double plain_step_ms = 0;              // The measured cost of those passes without their drafts, on average.
  std::vector<SourceStats> sources;      // Empty while speculation is off.
  std::vector<PositionStats> positions;  // The first is that of the root's children.

  void count_step_with_drafts(int depth);
  int drafted() const;
  int accepted() const;
  double tokens_per_step() const;
  double speedup() const;  // Over plain decoding.
  std::string summary() const;
};

// What the engine is doing, over all requests.
struct Activity {
  int running = 0;
  int waiting = 0;
  int64_t passes = 0;
  int64_t busy_slots = 0;  // Summed over the passes.
};

enum class StopReason { kEndOfTurn, kStopString, kLength, kFailure };

struct Ending {
  StopReason reason;
  std::string detail;  // The stop string that matched, or the cause of the failure.
  int slot = 0;
};

// What a request has produced since the last update.
struct Update {
  std::vector<Token> tokens;
  std::string text;  // Never ends inside a character or a possible stop string; may hold invalid UTF-8.
  Stats stats;       // Of the whole request so far.
  std::optional<Ending> ending;
};

}  // namespace gallop
