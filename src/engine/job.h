#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/stopwatch.h"
#include "engine/cache/checkpoint.h"
#include "engine/channel.h"
#include "engine/images/prompt_images.h"
#include "engine/reply_text.h"
#include "engine/request.h"
#include "sampling/sampler.h"

namespace gallop {

// A request, from its arrival to its last token.
class Job {
 public:
  struct Limits {
    int context_size;
    int max_draft;
  };

  // Throws what Engine::submit does.
  Job(Request request, const Tokenizer& tokenizer, Limits limits, std::vector<SourceStats> sources);

  const std::shared_ptr<Channel>& channel() const { return channel_; }
  std::span<const Token> context() const { return context_; }  // The prompt, and the reply so far.
  // The same for samplers and drafters, which know only the vocabulary's tokens.
  std::span<const Token> words() const { return images_.empty() ? context_ : words_; }
  PromptImages& images() { return images_; }
  const SamplingParams& sampling() const { return sampler_.params(); }
  Sampler* guide() { return is_guided_ ? &sampler_ : nullptr; }
  std::optional<int> wanted_slot() const { return wanted_slot_; }
  int max_tokens() const { return max_tokens_; }
  int owner() const { return owner_; }
  // What may come from the cache: all but the last token, which must give logits.
  Wanted reusable() const { return {owner_, context().first(cache_prompt_ ? context_.size() - 1 : 0)}; }
  bool uses_cache() const { return cache_prompt_; }
  std::span<const int> message_starts() const { return message_starts_; }
  bool wants_tokens() const { return tokens_left() > 0; }
  int max_draft() const { return std::min(max_draft_, tokens_left() - 1); }
  bool ended() const { return news_.ending.has_value(); }
  bool has_bad_state() const { return has_bad_state_; }
  // Whether its grammar has taken more than its share of the time, so that it should sit out while others can go on.
  bool should_yield() const { return grammar_credit_ms_ < 0; }
  Stats& stats() { return news_.stats; }

  // It takes a slot, which holds this much of its context already.
  void start(int slot, int cached);
  // The model has read this much of the context.
  void note_progress(int read);
  // A pass, with or without this job, took this long.
  void note_pass(double ms);
  // Samples the next token and adds it to the reply, which may end it. If none can be chosen, it ends the reply with a
  // failure, and returns kNoToken.
  Token emit(const LogitRow& logits);
  // The last token was a draft of this source.
  void credit(int source) { news_.sources.back() = source; }
  void end(StopReason reason, std::string detail = "");
  void end_with_failure(std::string cause, bool is_requests_fault);
  // Sends what is new to the client. After the last tokens it also logs the request.
  void publish();

 private:
  int tokens_left() const { return max_tokens_ - news_.stats.reply_tokens; }
  std::optional<std::string> append_text(Token token);

  const Tokenizer& tokenizer_;
  std::vector<Token> context_;
  PromptImages images_;
  std::vector<Token> words_;  // Empty if there are no images.
  std::vector<int> message_starts_;
  bool is_guided_;
  bool stops_in_thought_;
  Sampler sampler_;
  ReplyText text_;
  int max_tokens_;
  int max_draft_;
  bool cache_prompt_;
  int owner_;
  std::vector<Token> spelled_controls_;
  std::optional<ChancesWanted> chances_;
  bool reports_progress_;
  std::optional<int> wanted_slot_;
  bool has_bad_state_ = false;
  double grammar_credit_ms_;
  int slot_ = 0;
  Stopwatch stopwatch_;
  Update news_;  // Since it was last published.
  std::shared_ptr<Channel> channel_ = std::make_shared<Channel>();
};

}  // namespace gallop
