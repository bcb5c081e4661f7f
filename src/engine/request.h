#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/token.h"
#include "engine/images/image.h"
#include "sampling/sampler.h"

namespace gallop {

// Asks for the log-probability of each token of the reply.
struct ChancesWanted {
  int best = 0;  // And for those of this many alternatives.
  bool after_sampling = false;
};

struct Request {
  std::vector<Token> prompt;
  SamplingParams sampling;
  std::optional<int> max_tokens;  // Absent: until the turn ends or the context is full. 0 only fills the cache.
  std::vector<std::string> stop;  // The reply ends before the first of these.
  bool cache_prompt = true;       // Reuse what an earlier request computed of this prompt.
  std::optional<int> max_draft;   // Lowers the depth of drafts for this request; 0 turns drafting off.
  int owner = 0;  // Requests share cached prompts and drafting history only if they have the same owner.
  Guidance guidance;
  std::vector<Token> spelled_controls;  // The control tokens that appear in the reply's text. Others leave no trace.
  std::optional<ChancesWanted> chances;
  bool reports_progress = false;    // Sends an update when it gets a slot, and after each chunk of the prompt.
  std::optional<int> slot;          // Waits for this one.
  std::vector<SharedImage> images;  // Those whose tokens are in the prompt, in any order.

  // Whether its text may be forced or forbidden.
  bool is_guided() const { return guidance.grammar || !guidance.thought.close_tag.empty(); }
  // Stop strings are meant for the answer, unless the client sees the thought as a part of it, or stops at its end.
  bool stops_in_thought() const;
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
  std::string name;  // Such as "history" or "mtp".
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
  int unread_tokens = 0;  // Of those, still to be computed.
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

inline constexpr std::array kShownWidths = {1, 2, 4, 8, 16, 32, 64};

// What the engine is doing, over all requests.
struct Activity {
  int running = 0;
  int waiting = 0;
  int64_t passes = 0;
  int64_t busy_slots = 0;                             // Summed over the passes.
  std::array<double, kShownWidths.size()> pass_ms{};  // The planner's costs of passes with that many rows.
};

// The most that the server will use of one device's memory.
struct MemoryUse {
  std::string device;
  size_t total = 0;  // What the device has.
  std::vector<std::pair<std::string, size_t>> parts;
};

struct SlotStatus {
  bool busy = false;
  // The rest is about the running request, or else the last one.
  int64_t task = -1;  // Requests are numbered as they start.
  int owner = 0;
  int tokens = 0;  // Of the prompt and the reply, read so far.
  int reply_tokens = 0;
  int max_tokens = 0;
  bool speculates = false;
  SamplingParams sampling;
};

// What a slot's file holds.
struct SlotFile {
  int tokens = 0;
  int64_t bytes = 0;
};

enum class StopReason { kEndOfTurn, kStopString, kLength, kLoop, kFailure };

struct Ending {
  StopReason reason;
  std::string detail;  // The stop string that matched, or the cause of the failure.
  int slot = 0;
  bool is_requests_fault = false;  // Of a failure: sending the same request again cannot help.
};

inline constexpr int kNotDrafted = -1;

// What a request has produced since the last update.
struct Update {
  std::vector<Token> tokens;
  std::vector<int> sources;           // For each token, its index in `stats.sources`, or kNotDrafted.
  std::vector<TokenChances> chances;  // For each token, if they were asked for.
  std::string text;  // Never ends inside a character or a possible stop string; may hold invalid UTF-8.
  Stats stats;       // Of the whole request so far.
  std::optional<Ending> ending;
  bool thought_was_forced_shut = false;  // Set no later than the text of the closing tag comes, and from then on.

  void append(const Update& later);
  // Empties the lists and the text, and keeps their memory.
  void clear();
};

}  // namespace gallop
