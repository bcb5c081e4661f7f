#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "backend/runtime.h"
#include "engine/job.h"
#include "engine/speculator.h"

namespace gallop {

class ImageEncoder;

// One of the runtime's sequences.
struct Slot {
  int sequence = 0;
  std::vector<Token> cached;  // What the runtime has committed. While there is a job, the start of its context.
  int observed = 0;           // How much of the job's context the drafters have seen.
  int owner = 0;              // Of the last job.
  int64_t started = 0;        // The number of the last job to start here.
  std::unique_ptr<Job> job;
  Proposal proposal;
  std::set<int> marks;           // The lengths at which a pass must stop, for a checkpoint.
  std::vector<Token> last_text;  // What it held when its last job left.

  std::span<const Token> text() const { return job ? job->context() : last_text; }
  std::span<const Token> unread() const { return job->context().subspan(cached.size()); }
  PromptImages::Placed* awaited_image() const { return job->images().awaited(static_cast<int>(cached.size())); }
  // The most of the unread tokens that one pass may take.
  int readable() const {
    int end = marks.empty() ? static_cast<int>(job->context().size()) : *marks.begin();
    if (const PromptImages::Placed* image = awaited_image()) end = std::min(end, image->first);
    return std::max(0, end - static_cast<int>(cached.size()));
  }
  bool is_replying() const { return job->stats().reply_tokens > 0 && unread().size() == 1; }
};

// The one decode step: propose, plan, verify, walk the trees with the samplers, commit.
class Decoder {
 public:
  // `vocabulary` is the tokenizer's. Without an `encoder`, no job may have images.
  Decoder(Runtime& runtime, Speculator& speculator, int vocabulary, ImageEncoder* encoder = nullptr)
      : runtime_(runtime), speculator_(speculator), vocabulary_(vocabulary), encoder_(encoder) {}

  // Advances the jobs of `slots`, which are oldest first, by one pass. Each may gain up to `room` drafts.
  void step(std::span<Slot* const> slots, int room);
  // Forgets all but at most `length` tokens.
  void truncate(Slot& slot, int length);

  // What a pass of so many rows costs, at the context of the last.
  double pass_ms(int rows) const { return speculator_.planner().plain_ms({.rows = rows, .context = last_context_}); }

  // Those of the parts of a checkpoint.
  std::vector<const SnapshotMemory*> memories() const;
  Checkpoint save(Slot& slot);
  // The slot then holds the first `length` tokens of the checkpoint. Drafters keep what they have `observed`.
  void restore(Slot& slot, const Checkpoint& checkpoint, int length);

 private:
  std::vector<Resumable*> parts() const;
  std::span<Slot* const> without_yielding(std::span<Slot* const> slots);
  Load gather(std::span<Slot* const> slots, int room);
  void settle(Slot& slot, const Branch& branch, const Logits& logits);
  void walk(Slot& slot, const Logits& logits);
  void report(Slot& slot, int certain, bool has_logits, const Logits& logits);
  void add_row(Token previous, Token token, const LogitRow& row);

  Runtime& runtime_;
  Speculator& speculator_;
  int vocabulary_;
  ImageEncoder* encoder_;
  int64_t last_context_ = 0;
  // For one step; members only so that their memory is reused.
  std::vector<Slot*> ready_;
  std::vector<Slot*> passengers_;
  std::vector<Branch> branches_;
  std::vector<Proposal*> proposals_;
  std::vector<int> path_;
  std::vector<VerifiedRow> rows_;
  std::vector<Floats> features_;
};

}  // namespace gallop
