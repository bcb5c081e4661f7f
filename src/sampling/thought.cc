#include "sampling/thought.h"

#include <algorithm>
#include <bit>
#include <ranges>
#include <string_view>
#include <utility>

#include "sampling/continuation.h"

namespace gallop {
namespace {

// A forced ending waits this many tokens at most for the end of a character, or of the model's own closing tag.
constexpr int kGraceTokens = 3;
constexpr int kBlanksBeforeAnswer = 8;
constexpr std::string_view kWhiteSpace = " \t\r\n";

// How much of `tag` a text ends with, if it ended with `matched` bytes of it before `byte` came.
size_t extend_match(std::string_view tag, size_t matched, char byte) {
  for (size_t kept = matched + 1; kept-- > 0;) {
    if (tag[kept] == byte && tag.substr(0, matched).ends_with(tag.substr(0, kept))) return kept + 1;
  }
  return 0;
}

}  // namespace

bool ends_in_loop(std::span<const Token> tokens, const LoopGuard& guard) {
  const auto recent = tokens | std::views::reverse | std::views::take(guard.window);
  for (int period = 1; period <= guard.max_period && period <= std::ssize(recent) / 2; ++period) {
    const auto repeated = std::ranges::mismatch(recent, recent | std::views::drop(period)).in1 - recent.begin();
    if (repeated >= period && repeated + period >= guard.min_coverage) return true;
  }
  return false;
}

Thought::Thought(ThoughtRules rules, const Tokenizer& tokenizer)
    : rules_(std::move(rules)), tokenizer_(tokenizer), place_{.phase = Phase::kAnswering} {
  rules_.loop_guard.validate();
  if (rules_.close_tag.empty() || (!rules_.opened && rules_.open_tag.empty())) return;
  place_.phase = rules_.opened ? Phase::kThinking : Phase::kUndecided;
  is_unanswered_ = rules_.opened;
  ending_ = encode_continuation(tokenizer, rules_.message.substr(0, rules_.message.find(rules_.close_tag)));
  const std::vector<Token> tag = tokenizer.encode(rules_.close_tag);  // It may be a control token.
  ending_.append_range(tag.size() == 1 ? tag : encode_continuation(tokenizer, rules_.close_tag));
}

void Thought::advance(Token token) {
  const std::string_view piece = tokenizer_.piece(token);
  const auto skip_blanks = [&](size_t from) {
    return std::min(piece.find_first_not_of(kWhiteSpace, from), piece.size());
  };
  const bool is_dictated = dictated_at(place_) != kNoToken;
  was_forced_shut_ |= is_dictated;
  blanks_left_ = is_dictated ? kBlanksBeforeAnswer : skip_blanks(0) == piece.size() ? std::max(blanks_left_ - 1, 0) : 0;

  const size_t inside = step(place_, token);
  is_unanswered_ |= inside > 0;
  bytes_of_last_token_ = is_unanswered_ ? skip_blanks(inside) : 0;
  is_unanswered_ &= bytes_of_last_token_ == piece.size();
  if (!rules_.call_tag.empty()) text_ += piece.substr(0, inside);
  if (place_.phase == Phase::kThinking && place_.tokens > 0) guard(token);
}

void Thought::end() {
  if (place_.phase == Phase::kThinking) place_.cut_short = true;
}

void Thought::demand_answer() {
  if (is_open()) return end();
  // Only once, or a model with nothing to say would write blanks for ever.
  if (!std::exchange(has_demanded_answer_, true)) blanks_left_ = kBlanksBeforeAnswer;
}

std::optional<std::string> Thought::as_answer() const {
  if (!is_unanswered_ || text_.empty()) return std::nullopt;
  return rules_.open_tag + rules_.close_tag + text_.substr(0, text_.find(rules_.close_tag));
}

std::optional<Token> Thought::dictated(std::span<const Token> path) const {
  Place place = place_;
  for (const Token token : path) {
    if (place.phase == Phase::kAnswering || (rules_.budget < 0 && !place.cut_short)) break;
    const Token wanted = dictated_at(place);
    if (wanted != kNoToken && wanted != token) return std::nullopt;
    step(place, token);
  }
  return dictated_at(place);
}

bool Thought::is_due(const Place& place) const {
  return place.phase == Phase::kThinking && (place.cut_short || (rules_.budget >= 0 && place.tokens >= rules_.budget));
}

Token Thought::dictated_at(const Place& place) const {
  if (place.phase == Phase::kClosing) return ending_[place.matched];
  const bool may_wait = (place.missing_bytes > 0 || place.matched > 1) && place.overdue < kGraceTokens;
  return is_due(place) && !may_wait ? ending_.front() : kNoToken;
}

// Returns how much of the token's start belongs to the thought and its tags.
size_t Thought::step(Place& place, Token token) const {
  if (place.phase == Phase::kAnswering) return 0;
  const std::string_view piece = tokenizer_.piece(token);
  if (dictated_at(place) != kNoToken) {
    place.matched = place.phase == Phase::kClosing ? place.matched + 1 : 1;
    place.phase = place.matched < ending_.size() ? Phase::kClosing : Phase::kAnswering;
    return piece.size();
  }
  if (is_due(place)) ++place.overdue;
  if (place.phase == Phase::kThinking) ++place.tokens;
  size_t inside = 0;
  for (size_t i = 0; i < piece.size(); ++i) {
    const bool was_thinking = place.phase == Phase::kThinking;
    read(place, piece[i]);
    if (was_thinking || place.phase == Phase::kThinking) inside = i + 1;
  }
  return inside;
}

void Thought::read(Place& place, char byte) const {
  if (place.phase == Phase::kUndecided) {
    if (byte == rules_.open_tag[place.matched]) {
      if (++place.matched == rules_.open_tag.size()) place = {.phase = Phase::kThinking};
    } else if (place.matched > 0 || !kWhiteSpace.contains(byte)) {
      place.phase = Phase::kAnswering;
    }
  } else if (place.phase == Phase::kThinking) {
    const int ones = std::countl_one(static_cast<unsigned char>(byte));
    place.missing_bytes = std::max(ones == 1 ? place.missing_bytes : ones, 1) - 1;
    place.matched = extend_match(rules_.close_tag, place.matched, byte);
    if (place.matched == rules_.close_tag.size()) place.phase = Phase::kAnswering;
  }
}

void Thought::guard(Token token) {
  const LoopGuard& guard = rules_.loop_guard;
  if (guard.mode == LoopGuard::Mode::kOff) return;
  history_.push_back(token);
  if (place_.tokens < guard.min_tokens || place_.tokens % guard.check_interval != 0) return;
  if (!ends_in_loop(history_, guard)) return;
  if (guard.mode == LoopGuard::Mode::kForceClose && guard.interventions > 0) {
    end();
  } else {
    gave_up_ = true;
  }
}

}  // namespace gallop
