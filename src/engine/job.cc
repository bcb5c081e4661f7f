#include "engine/job.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "engine/cache/marks.h"
#include "kernels/select.h"

namespace gallop {
namespace {

// All jobs wait while one's grammar is matched. It may take this much for each token, and this share of each pass.
constexpr double kGrammarMsPerToken = 2;
constexpr double kGrammarShare = 0.1;
constexpr double kGrammarReserveMs = 200;  // For the masks that are made at first use.

std::vector<Token> checked_prompt(Request& request, const Tokenizer& tokenizer, int context_size) {
  std::vector<Token> prompt = std::move(request.prompt);
  if (prompt.empty()) fail("the prompt is empty");
  if (std::ssize(prompt) >= context_size) throw ContextOverflow(static_cast<int>(prompt.size()), context_size);
  for (const Token token : prompt) {
    if (is_of_image(token) && !request.images.empty()) continue;
    if (token < 0 || token >= tokenizer.size()) {
      fail("the prompt has token {}, but the vocabulary has {} tokens", token, tokenizer.size());
    }
  }
  return prompt;
}

}  // namespace

Job::Job(Request request, const Tokenizer& tokenizer, Limits limits, std::vector<SourceStats> sources)
    : tokenizer_(tokenizer),
      context_(checked_prompt(request, tokenizer, limits.context_size)),
      images_(context_, request.images),
      words_(images_.empty() ? std::vector<Token>() : images_.with_stand_ins(context_)),
      message_starts_(gallop::message_starts(context_, tokenizer)),
      is_guided_(request.is_guided()),
      stops_in_thought_(request.stops_in_thought()),
      sampler_(std::move(request.sampling), tokenizer, words(), std::move(request.guidance)),
      text_(std::move(request.stop)),
      max_tokens_(std::min(request.max_tokens.value_or(limits.context_size),
                           limits.context_size - static_cast<int>(context_.size()))),
      max_draft_(std::min(limits.max_draft, request.max_draft.value_or(limits.max_draft))),
      cache_prompt_(request.cache_prompt),
      owner_(request.owner),
      spelled_controls_(std::move(request.spelled_controls)),
      chances_(request.chances),
      reports_progress_(request.reports_progress),
      wanted_slot_(request.slot),
      grammar_credit_ms_(kGrammarReserveMs),
      news_{.stats = {.sources = std::move(sources)}} {
  context_.reserve(context_.size() + std::max(max_tokens_, 0));
  if (!images_.empty()) words_.reserve(context_.capacity());
}

void Job::start(int slot, int cached) {
  slot_ = slot;
  if (stats().reply_tokens > 0) return;  // It had to make room for another, and now goes on.
  stats().cached_tokens = cached;
  stats().prompt_tokens = static_cast<int>(context_.size()) - cached;
  stopwatch_ = {};
  note_progress(cached);
}

void Job::note_progress(int read) {
  if (stats().reply_tokens > 0) return;
  stats().unread_tokens = static_cast<int>(context_.size()) - read;
  if (reports_progress_ && stats().unread_tokens > 0) publish();
}

void Job::note_pass(double ms) {
  grammar_credit_ms_ =
      std::min(grammar_credit_ms_ + kGrammarShare * ms - sampler_.report_grammar_ms(), kGrammarReserveMs);
}

Token Job::emit(const LogitRow& logits) try {
  has_bad_state_ = logits.shortlist.empty() && !kernels::all_finite(logits.all.on_host());
  if (has_bad_state_) fail("the model's logits are not finite; its file may be damaged");
  if (channel_->asked_to_end_thought()) sampler_.end_thought();
  const Token token = sampler_.sample(logits);
  if (chances_) news_.chances.push_back(sampler_.chances(logits.all, token, chances_->best, chances_->after_sampling));
  context_.push_back(token);
  if (!images_.empty()) words_.push_back(token);
  news_.tokens.push_back(token);
  news_.sources.push_back(kNotDrafted);
  news_.thought_was_forced_shut = sampler_.thought().was_forced_shut();
  ++stats().reply_tokens;
  // A job that goes on in debt has no one to yield to.
  grammar_credit_ms_ = std::max(grammar_credit_ms_, 0.0) + kGrammarMsPerToken;
  if (tokenizer_.ends_generation(token)) {
    end(StopReason::kEndOfTurn);
  } else if (auto stop = append_text(token)) {
    end(StopReason::kStopString, *std::move(stop));
  } else if (sampler_.thought().gave_up()) {
    end(StopReason::kLoop);
  } else if (!wants_tokens()) {
    end(StopReason::kLength);
  }
  return token;
} catch (const Error& error) {
  end_with_failure(error.what(), !has_bad_state_);
  return kNoToken;
}

// Returns the stop string, if the token completes one.
std::optional<std::string> Job::append_text(Token token) {
  if (tokenizer_.is_control(token) && !std::ranges::contains(spelled_controls_, token)) return std::nullopt;
  const std::string_view piece = tokenizer_.piece(token);
  const size_t exempt = stops_in_thought_ ? 0 : sampler_.thought().bytes_of_last_token();
  text_.append_exempt(piece.substr(0, exempt));
  return text_.append(piece.substr(exempt));
}

void Job::end(StopReason reason, std::string detail) { news_.ending = {reason, std::move(detail), slot_}; }

void Job::end_with_failure(std::string cause, bool is_requests_fault) {
  news_.ending = {StopReason::kFailure, std::move(cause), slot_, is_requests_fault};
}

void Job::publish() {
  Stats& stats = news_.stats;
  if (stats.reply_tokens <= 1) {
    stats.prompt_ms = stopwatch_.elapsed_ms();
  } else {
    stats.reply_ms = stopwatch_.elapsed_ms() - stats.prompt_ms;
  }
  if (ended() && news_.ending->reason == StopReason::kFailure) {
    log::warning("slot {}: stopped after {} tokens: {}", slot_, stats.reply_tokens, news_.ending->detail);
  } else if (ended()) {
    log::info("slot {}: {}{}", slot_, stats.summary(),
              news_.ending->reason == StopReason::kLoop ? "; stopped because its thought was looping" : "");
  }
  news_.text = text_.release(ended());
  channel_->send(news_);
  news_.clear();
}

}  // namespace gallop
