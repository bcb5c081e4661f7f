#include "sampling/grammar_cursor.h"

#include <xgrammar/matcher.h>

#include <algorithm>
#include <array>
#include <optional>

#include "base/error.h"
#include "sampling/continuation.h"
#include "sampling/grammar.h"

namespace gallop {
namespace {

constexpr size_t kMaxForcedBytes = 64;

// The next byte, if there is just one.
std::optional<char> only_next_byte(xgrammar::GrammarMatcher& matcher) {
  if (matcher.IsCompleted()) return std::nullopt;
  std::optional<char> found;
  for (int i = 0; i < 256; ++i) {
    const char byte = static_cast<char>('a' + i);  // Free text shows itself in the first two tries.
    if (!matcher.AcceptString({byte})) continue;
    matcher.Rollback();
    if (found) return std::nullopt;
    found = byte;
  }
  return found;
}

// Moves the start of a path past `token`, or empties the path if it goes another way.
void shift_path(std::vector<Token>& path, Token token) {
  path.erase(path.begin(), !path.empty() && path.front() == token ? path.begin() + 1 : path.end());
}

}  // namespace

GrammarCursor::GrammarCursor(const Grammar& grammar, const Tokenizer& tokenizer, const std::string& prefill)
    : tokenizer_(tokenizer), matcher_(std::make_unique<xgrammar::GrammarMatcher>(grammar.compiled)) {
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
  mask_.resize(shape[0]);
  DLTensor tensor = {.data = mask_.data(),
                     .device = {kDLCPU, 0},
                     .ndim = 1,
                     .dtype = xgrammar::GetBitmaskDLType(),
                     .shape = shape.data()};
  matcher_->FillNextTokenBitmask(&tensor);
  return mask_;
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
  while (text.size() < kMaxForcedBytes) {
    const std::optional<char> byte = only_next_byte(*matcher_);
    if (!byte) break;
    matcher_->AcceptString({*byte});
    text += *byte;
  }
  matcher_->Rollback(static_cast<int>(text.size()));
  return text;
}

}  // namespace gallop
