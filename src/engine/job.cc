#include "engine/job.h"

#include <algorithm>
#include <utility>

#include "base/log.h"

namespace gallop {
namespace {

std::vector<Token> checked(std::vector<Token> prompt, const Tokenizer& tokenizer, int context_size) {
  if (prompt.empty()) fail("the prompt is empty");
  if (std::ssize(prompt) >= context_size) throw ContextOverflow(static_cast<int>(prompt.size()), context_size);
  for (const Token token : prompt) {
    if (token < 0 || token >= tokenizer.size()) {
      fail("the prompt has token {}, but the vocabulary has {} tokens", token, tokenizer.size());
    }
  }
  return prompt;
}

}  // namespace

Job::Job(Request request, const Tokenizer& tokenizer, Limits limits, std::vector<SourceStats> sources)
    : tokenizer_(tokenizer),
      context_(checked(std::move(request.prompt), tokenizer, limits.context_size)),
      sampler_(std::move(request.sampling), tokenizer, context_),
      text_(std::move(request.stop)),
      max_tokens_(std::min(request.max_tokens.value_or(limits.context_size),
                           limits.context_size - static_cast<int>(context_.size()))),
      max_draft_(std::min(limits.max_draft, request.max_draft.value_or(limits.max_draft))),
      cache_prompt_(request.cache_prompt),
      owner_(request.owner),
      published_(context_.size()),
      stats_{.sources = std::move(sources)} {
  context_.reserve(context_.size() + std::max(max_tokens_, 0));
}

void Job::start(int slot, int cached) {
  slot_ = slot;
  if (stats_.reply_tokens > 0) return;  // It had to make room for another, and now goes on.
  stats_.cached_tokens = cached;
  stats_.prompt_tokens = static_cast<int>(context_.size()) - cached;
  stopwatch_ = {};
}

Token Job::emit(std::span<const float> logits) {
  const Token token = sampler_.sample(logits);
  context_.push_back(token);
  ++stats_.reply_tokens;
  if (tokenizer_.ends_generation(token)) {
    end(StopReason::kEndOfTurn);
  } else if (auto stop = text_.append(tokenizer_.is_control(token) ? "" : tokenizer_.piece(token))) {
    end(StopReason::kStopString, *std::move(stop));
  } else if (!wants_tokens()) {
    end(StopReason::kLength);
  }
  return token;
}

void Job::end(StopReason reason, std::string detail) { ending_ = {reason, std::move(detail), slot_}; }

void Job::publish() {
  if (stats_.reply_tokens <= 1) {
    stats_.prompt_ms = stopwatch_.elapsed_ms();
  } else {
    stats_.reply_ms = stopwatch_.elapsed_ms() - stats_.prompt_ms;
  }
  if (ending_ && ending_->reason == StopReason::kFailure) {
    log::warning("slot {}: stopped after {} tokens: {}", slot_, stats_.reply_tokens, ending_->detail);
  } else if (ending_) {
    log::info("slot {}: {}", slot_, stats_.summary());
  }
  channel_->send(context().subspan(std::exchange(published_, context_.size())), text_.release(ended()), stats_,
                 ending_);
}

}  // namespace gallop
