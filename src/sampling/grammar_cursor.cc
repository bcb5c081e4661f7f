#include "sampling/grammar_cursor.h"

#include <xgrammar/matcher.h>

#include <algorithm>
#include <array>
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

// Up to `most` of the bytes that may come next.
std::string next_bytes(xgrammar::GrammarMatcher& matcher, size_t most) {
  std::string found;
  for (int i = 0; i < 256 && found.size() < most; ++i) {
    const char byte = static_cast<char>('a' + i);  // Free text shows itself in the first tries.
    if (!matcher.AcceptString({byte})) continue;
    matcher.Rollback();
    found += byte;
  }
  return found;
}

// Walks the sorted vocabulary as a tree of prefixes, and marks the tokens that the matcher accepts.
struct TokenSearch {
  using Entry = std::pair<Token, std::string>;

  xgrammar::GrammarMatcher& matcher;
  std::span<uint32_t> mask;
  int steps_left = kMaxSearchSteps;

  void mark(Token token) const { mask[token / 32] |= uint32_t{1} << token % 32; }

  // The matcher has read the `depth` bytes that `entries` share.
  void visit(std::span<const Entry> entries, size_t depth) {
    if (entries.size() > kManyTokens && next_bytes(matcher, kManyBytes).size() == kManyBytes) steps_left = -1;
    for (; !entries.empty() && entries.front().second.size() == depth; entries = entries.subspan(1)) {
      mark(entries.front().first);
    }
    // From the back, so that letters come before punctuation, and a search that will give up does so early.
    while (!entries.empty() && steps_left-- > 0) {
      const char byte = entries.back().second[depth];
      const auto first = std::ranges::partition_point(entries, [&](const Entry& e) { return e.second[depth] != byte; });
      if (matcher.AcceptString({byte})) {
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

GrammarCursor::GrammarCursor(std::shared_ptr<const Grammar> grammar, const Tokenizer& tokenizer,
                             const std::string& prefill)
    : grammar_(std::move(grammar)),
      tokenizer_(tokenizer),
      matcher_(std::make_unique<xgrammar::GrammarMatcher>(grammar_->compiled)) {
  if (!prefill.empty()) matcher_->AcceptString(prefill);
}

GrammarCursor::~GrammarCursor() = default;

void GrammarCursor::advance(Token token) {
  if (!permits({&token, 1})) fail("the grammar does not allow {:?} here", tokenizer_.piece(token));
  ahead_.clear();
  shift_path(suggested_, token);
}

// Leaves the matcher at the end of `path`, if it is permitted.
bool GrammarCursor::permits(std::span<const Token> path) {
  const size_t shared = std::ranges::mismatch(ahead_, path).in1 - ahead_.begin();
  matcher_->Rollback(static_cast<int>(ahead_.size() - shared));
  ahead_.resize(shared);
  while (ahead_.size() < path.size() && matcher_->AcceptToken(path[ahead_.size()])) {
    ahead_.push_back(path[ahead_.size()]);
  }
  return ahead_.size() == path.size();
}

std::span<const uint32_t> GrammarCursor::mask() {
  permits({});
  std::array<int64_t, 1> shape = {xgrammar::GetBitmaskSize(tokenizer_.size())};
  mask_.assign(shape[0], 0);
  if (mask_by_search()) return mask_;
  DLTensor tensor = {.data = mask_.data(),
                     .device = {kDLCPU, 0},
                     .ndim = 1,
                     .dtype = xgrammar::GetBitmaskDLType(),
                     .shape = shape.data()};
  matcher_->FillNextTokenBitmask(&tensor);
  return mask_;
}

// The first time that XGrammar masks at a place, it goes through the whole grammar, which takes 15 ms with many tools.
// A call's markup is made of narrow places that are each seen once.
bool GrammarCursor::mask_by_search() {
  if (!grammar_->reads_only_text) return false;
  TokenSearch search = {.matcher = *matcher_, .mask = mask_};
  search.visit(grammar_->compiled.GetTokenizerInfo().GetSortedDecodedVocab(), 0);
  if (matcher_->IsCompleted()) {
    for (const Token end : matcher_->GetStopTokenIds()) search.mark(end);
  }
  return search.steps_left >= 0;
}

Token GrammarCursor::forced(std::span<const Token> path) {
  if (suggested_.size() <= path.size() || !std::ranges::equal(std::span(suggested_).first(path.size()), path)) {
    if (!permits(path)) return kNoToken;
    const std::string text = forced_text();
    if (text.empty()) return kNoToken;
    std::vector<Token> tokens = encode_continuation(tokenizer_, text);
    if (text.size() == kMaxForcedBytes) tokens.resize((tokens.size() + 1) / 2);  // The last word may be cut short.
    if (tokens.empty()) return kNoToken;
    suggested_.assign(path.begin(), path.end());
    suggested_.append_range(tokens);
  }
  return permits(std::span(suggested_).first(path.size() + 1)) ? suggested_[path.size()] : kNoToken;
}

// XGrammar's own search has no bound, and never returns for `root ::= "a" root`.
std::string GrammarCursor::forced_text() {
  std::string text;
  while (text.size() < kMaxForcedBytes && !matcher_->IsCompleted()) {
    const std::string next = next_bytes(*matcher_, 2);
    if (next.size() != 1) break;
    matcher_->AcceptString(next);
    text += next;
  }
  matcher_->Rollback(static_cast<int>(text.size()));
  return text;
}

}  // namespace gallop
