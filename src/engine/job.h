#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/stopwatch.h"
#include "engine/channel.h"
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
  const SamplingParams& sampling() const { return sampler_.params(); }
  int owner() const { return owner_; }
  bool may_reuse_cache() const { return cache_prompt_; }
  bool wants_tokens() const { return tokens_left() > 0; }
  int max_draft() const { return std::min(max_draft_, tokens_left() - 1); }
  bool ended() const { return ending_.has_value(); }
  Stats& stats() { return stats_; }

  // It takes a slot, which holds this much of its context already.
  void start(int slot, int cached);
  // Samples the next token and adds it to the reply, which may end it.
  Token emit(std::span<const float> logits);
  void end(StopReason reason, std::string detail = "");
  // Sends what is new to the client. After the last tokens it also logs the request.
  void publish();

 private:
  int tokens_left() const { return max_tokens_ - stats_.reply_tokens; }

  const Tokenizer& tokenizer_;
  std::vector<Token> context_;
  Sampler sampler_;
  ReplyText text_;
  int max_tokens_;
  int max_draft_;
  bool cache_prompt_;
  int owner_;
  int slot_ = 0;
  size_t published_;
  Stopwatch stopwatch_;
  Stats stats_;
  std::optional<Ending> ending_;
  std::shared_ptr<Channel> channel_ = std::make_shared<Channel>();
};

}  // namespace gallop
