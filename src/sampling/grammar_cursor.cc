#include "sampling/grammar_cursor.h"

#include <xgrammar/matcher.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include "base/error.h"
#include "sampling/continuation.h"
#include "sampling/grammar.h"

namespace gallop {
namespace {

constexpr size_t kMaxForcedBytes = 64;
// A search gives up where many bytes may follow a prefix that many tokens share, or when it has taken too many steps.
constexpr size_t kManyBytes = 48;
constexpr size_t kManyTokens = 1500;
constexpr int kMaxSearchSteps = 20'000;

// The dearest token of an ordinary grammar takes some tens of milliseconds, and a call some microseconds.
constexpr WorkBudget::Terms kChoosingTerms = {.reserve = std::chrono::seconds(2),
                                              .per_token = std::chrono::milliseconds(200)};
constexpr WorkBudget::Terms kDraftingTerms = {.reserve = std::chrono::milliseconds(50),
                                              .per_token = std::chrono::milliseconds(1),
                                              .per_call = std::chrono::microseconds(500)};
// A byte takes this long only where the grammar matches in many ways at once.
constexpr auto kCrowdedByteTime = std::chrono::microseconds(50);
constexpr size_t kTextPiece = 16;
constexpr size_t kBlanksAfterLastWords = 4;

bool accept_text(xgrammar::GrammarMatcher& matcher, const std::string& text, WorkBudget& budget) {
  return budget.run([&] { return matcher.AcceptString(text); });
}

// In pieces, so that the budget can stop it.
bool accept_long_text(xgrammar::GrammarMatcher& matcher, std::string_view text, WorkBudget& budget) {
  for (size_t done = 0; done < text.size(); done += kTextPiece) {
    if (!accept_text(matcher, std::string(text.substr(done, kTextPiece)), budget)) return false;
  }
  return true;
}

// Up to `most` of the bytes that may come next.
std::string next_bytes(xgrammar::GrammarMatcher& matcher, size_t most, WorkBudget& budget) {
  std::string found;
  for (int i = 0; i < 256 && found.size() < most; ++i) {
    const char byte = static_cast<char>('a' + i);  // Free text shows itself in the first tries.
    if (!accept_text(matcher, {byte}, budget)) continue;
    matcher.Rollback();
    found += byte;
  }
  return found;
}

bool is_crowded(xgrammar::GrammarMatcher& matcher, WorkBudget& budget) {
  const auto start = WorkBudget::thread_time();
  next_bytes(matcher, kManyBytes, budget);
  return WorkBudget::thread_time() - start > kManyBytes * kCrowdedByteTime;
}

void mark_token(std::span<uint32_t> mask, Token token) { mask[token / 32] |= uint32_t{1} << token % 32; }

// Walks the sorted vocabulary as a tree of prefixes, and marks the tokens that the matcher accepts.
struct TokenSearch {
  using Entry = std::pair<Token, std::string>;

  xgrammar::GrammarMatcher& matcher;
  std::span<uint32_t> mask;
  WorkBudget& budget;
  bool may_give_up;
  int steps = 0;

  bool gave_up() const { return budget.spent() || (may_give_up && steps >= kMaxSearchSteps); }

  // The matcher has read the `depth` bytes that `entries` share.
  void visit(std::span<const Entry> entries, size_t depth) {
    if (may_give_up && entries.size() > kManyTokens && next_bytes(matcher, kManyBytes, budget).size() == kManyBytes) {
      steps = kMaxSearchSteps;
    }
    for (; !entries.empty() && entries.front().second.size() == depth; entries = entries.subspan(1)) {
      mark_token(mask, entries.front().first);
    }
    // From the back, so that letters come before punctuation, and a search that will give up does so early.
    for (; !entries.empty() && !gave_up(); ++steps) {
      const char byte = entries.back().second[depth];
      const auto first = std::ranges::partition_point(entries, [&](const Entry& e) { return e.second[depth] != byte; });
      if (accept_text(matcher, {byte}, budget)) {
        visit({first, entries.end()}, depth + 1);
        matcher.Rollback();
      }
      entries = {entries.begin(), first};
    }
  }
};

// Moves the start of a path past `token`, or empties the path if it goes another way.
void shift_path(std::vector<Token>& path, Token token) {
  path.erase(path.begin(), !path.empty() && path.front() == token ? path.begin() + 1 : path.end());
}

}  // namespace

GrammarCursor::GrammarCursor(const Guidance& guidance, const Tokenizer& tokenizer)
    : grammar_(guidance.grammar),
      tokenizer_(tokenizer),
      matcher_(std::make_unique<xgrammar::GrammarMatcher>(grammar_->compiled)),
      last_words_(guidance.last_words),
      choosing_(kChoosingTerms),
      drafting_(kDraftingTerms) {
  const bool fits = accept_long_text(*matcher_, guidance.prefill, choosing_);
  choosing_.report();  // No other reply waited for that.
  if (fits) return;
  check_budget();
  if (guidance.prefill_must_fit)
    fail("the final assistant message cannot be continued: it does not fit the schema or grammar");
  matcher_->Reset();
}

GrammarCursor::~GrammarCursor() = default;

void GrammarCursor::advance(Token token, bool in_thought) {
  if (!permits(token)) fail("the grammar does not allow {:?} here", tokenizer_.piece(token));
  ahead_.clear();
  shift_path(suggested_, token);
  if (!in_thought) answer_end_ += tokenizer_.piece(token);
  answer_end_.erase(0, answer_end_.size() - std::min(answer_end_.size(), last_words_.size() + kBlanksAfterLastWords));
  choosing_.next_token();
  drafting_.next_token();
}

bool GrammarCursor::permits(Token token) {
  const bool permitted = walk({&token, 1}, choosing_);
  check_budget();
  return permitted || (tokenizer_.ends_generation(token) && has_said_last_words());
}

bool GrammarCursor::matches(std::string_view reply) {
  xgrammar::GrammarMatcher afresh(grammar_->compiled);
  return accept_long_text(afresh, reply, choosing_) && afresh.IsCompleted();
}

double GrammarCursor::report_ms() {
  return std::chrono::duration<double, std::milli>(choosing_.report() + drafting_.report()).count();
}

bool GrammarCursor::foresees(std::span<const Token> path) { return walk(path, drafting_); }

// Leaves the matcher at the end of `path`, if it is permitted.
bool GrammarCursor::walk(std::span<const Token> path, WorkBudget& budget) {
  const size_t shared = std::ranges::mismatch(ahead_, path).in1 - ahead_.begin();
  matcher_->Rollback(static_cast<int>(ahead_.size() - shared));
  ahead_.resize(shared);
  while (ahead_.size() < path.size() && budget.run([&] { return matcher_->AcceptToken(path[ahead_.size()]); })) {
    ahead_.push_back(path[ahead_.size()]);
  }
  return ahead_.size() == path.size();
}

bool GrammarCursor::has_said_last_words() const {
  const std::string_view end = std::string_view(answer_end_).substr(0, answer_end_.find_last_not_of(" \n") + 1);
  return !last_words_.empty() && end.ends_with(last_words_);
}

void GrammarCursor::check_budget() const {
  if (choosing_.spent()) fail("the schema or grammar is too slow to match; it may allow one text in too many ways");
}

std::span<const uint32_t> GrammarCursor::mask() {
  walk({}, choosing_);
  mask_.assign(xgrammar::GetBitmaskSize(tokenizer_.size()), 0);
  if (!mask_by_search()) mask_by_xgrammar();
  check_budget();
  if (matcher_->IsCompleted() || has_said_last_words()) {
    for (const Token end : matcher_->GetStopTokenIds()) mark_token(mask_, end);
  }
  return mask_;
}

void GrammarCursor::mask_by_xgrammar() {
  std::array<int64_t, 1> shape = {std::ssize(mask_)};
  DLTensor tensor = {.data = mask_.data(),
                     .device = {kDLCPU, 0},
                     .ndim = 1,
                     .dtype = xgrammar::GetBitmaskDLType(),
                     .shape = shape.data()};
  choosing_.run([&] { return matcher_->FillNextTokenBitmask(&tensor); });
}

// The first time that XGrammar masks at a place, it goes through the whole grammar, which takes 15 ms with many tools.
// A call's markup is made of narrow places that are each seen once.
bool GrammarCursor::mask_by_search() {
  const auto search = [&](bool may_give_up) {
    TokenSearch state = {.matcher = *matcher_, .mask = mask_, .budget = choosing_, .may_give_up = may_give_up};
    state.visit(grammar_->compiled.GetTokenizerInfo().GetSortedDecodedVocab(), 0);
    return !state.gave_up();
  };
  if (grammar_->reads_only_text && search(/*may_give_up=*/true)) return true;
  // XGrammar would go through the vocabulary once for each way of matching, and could not be stopped.
  if (!is_crowded(*matcher_, choosing_)) return false;
  if (grammar_->reads_only_text) return search(/*may_give_up=*/false);
  for (Token token = 0; token < tokenizer_.size(); ++token) {
    if (permits(token)) mark_token(mask_, token);
  }
  return walk({}, choosing_);
}

Token GrammarCursor::forced(std::span<const Token> path) {
  if (suggested_.size() <= path.size() || !std::ranges::equal(std::span(suggested_).first(path.size()), path)) {
    if (!foresees(path)) return kNoToken;
    const std::string text = forced_text();
    if (text.empty()) return kNoToken;
    std::vector<Token> tokens = encode_continuation(tokenizer_, text);
    if (text.size() == kMaxForcedBytes) tokens.resize((tokens.size() + 1) / 2);  // The last word may be cut short.
    if (tokens.empty()) return kNoToken;
    suggested_.assign(path.begin(), path.end());
    suggested_.append_range(tokens);
  }
  return foresees(std::span(suggested_).first(path.size() + 1)) ? suggested_[path.size()] : kNoToken;
}

// XGrammar's own search has no bound, and never returns for `root ::= "a" root`.
std::string GrammarCursor::forced_text() {
  std::string text;
  while (text.size() < kMaxForcedBytes && !matcher_->IsCompleted()) {
    const std::string next = next_bytes(*matcher_, 2, drafting_);
    if (next.size() != 1 || !accept_text(*matcher_, next, drafting_)) break;
    text += next;
  }
  matcher_->Rollback(static_cast<int>(text.size()));
  return text;
}

}  // namespace gallop
