#include "tokenizer/vocabulary.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <format>
#include <functional>

#include "base/error.h"

namespace gallop {
namespace {

using namespace std::literals;

// Far beyond any real token, and a bound on the work of matching special tokens at one place in a text.
constexpr size_t kMaxSpellingSize = 4096;

// Files name one end token at most, and often not the one that closes a turn. So, like llama.cpp, we know them by
// sight.
constexpr std::array kEndSpellings = {"<|im_end|>"sv,
                                      "<|endoftext|>"sv,
                                      "<|end_of_text|>"sv,
                                      "<|eot_id|>"sv,
                                      "<|eom_id|>"sv,
                                      "<|eot|>"sv,
                                      "<|end|>"sv,
                                      "<end_of_turn>"sv,
                                      "<eos>"sv,
                                      "<EOT>"sv,
                                      "_<EOT>"sv,
                                      "[EOT]"sv,
                                      "[EOS]"sv,
                                      "<|fim_pad|>"sv,
                                      "<fim-pad>"sv,
                                      "<fim_pad>"sv,
                                      "<|fim_repo|>"sv,
                                      "<|repo_name|>"sv,
                                      "<fim-repo>"sv,
                                      "<reponame>"sv,
                                      "<|file_sep|>"sv,
                                      "<end_of_utterance>"sv,
                                      "<｜end▁of▁sentence｜>"sv};

// Some files mark these as control tokens, which have no text. But grammars and the reply's parser must read them.
constexpr std::array kReplyTags = {"<think>"sv,  "</think>"sv,    "[THINK]"sv,
                                   "[/THINK]"sv, "<tool_call>"sv, "</tool_call>"sv};

bool spells_an_end(std::string_view spelling, TokenKind kind) {
  // As a normal token, this one is HTML that the merges happen to reach.
  if (spelling == "</s>") return kind != TokenKind::kNormal;
  return std::ranges::contains(kEndSpellings, spelling);
}

// Older converters label their padding as user-defined.
bool spells_padding(std::string_view spelling, Token token) {
  return spelling.starts_with("[PAD") && spelling == std::format("[PAD{}]", token);
}

char parse_byte(std::string_view spelling) {
  unsigned char byte = 0;
  if (spelling.size() == 6 && spelling.starts_with("<0x") && spelling.ends_with('>')) {
    if (std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr == &spelling[5]) return static_cast<char>(byte);
  }
  fail("the byte token '{}' is not of the form <0xNN>", spelling);
}

std::vector<int32_t> read_kinds(const Gguf& model, size_t count) {
  constexpr auto kFirst = static_cast<int32_t>(TokenKind::kNormal);
  constexpr auto kLast = static_cast<int32_t>(TokenKind::kByte);
  auto kinds = model.find<std::vector<int32_t>>("tokenizer.ggml.token_type").value_or(std::vector(count, kFirst));
  if (kinds.size() != count) fail("the vocabulary has {} tokens but {} token types", count, kinds.size());
  const auto odd = std::ranges::find_if(kinds, [](int32_t kind) { return kind < kFirst || kind > kLast; });
  if (odd != kinds.end()) fail("token {} has the unknown type {}", odd - kinds.begin(), *odd);
  return kinds;
}

uint64_t hash(std::string_view bytes) { return std::hash<std::string_view>{}(bytes); }

}  // namespace

Vocabulary::Vocabulary(const Gguf& model, Unescape unescape) {
  const auto spellings = model.get<std::vector<std::string_view>>("tokenizer.ggml.tokens");
  if (spellings.empty()) fail("the vocabulary has no tokens");
  const std::vector<int32_t> kinds = read_kinds(model, spellings.size());
  entries_.reserve(spellings.size());
  for (size_t i = 0; i < spellings.size(); ++i) add(spellings[i], static_cast<TokenKind>(kinds[i]), unescape);

  // In order of preference, for tokens that share a piece.
  index_ = HashIndex(entries_.size());
  for (const auto kind : {TokenKind::kNormal, TokenKind::kUserDefined, TokenKind::kControl, TokenKind::kByte})
    index(kind);

  bos_ = named_token(model, "bos", "<s>");
  eos_ = named_token(model, "eos", "</s>");
  if (eos_ != kNoToken) entries_[eos_].ends_generation = true;
  for (const auto* role : {"eot", "eom", "fim_pad", "fim_rep", "fim_sep"}) {
    if (const Token token = named_token(model, role); token != kNoToken) entries_[token].ends_generation = true;
  }
}

Token Vocabulary::find(std::string_view bytes) const {
  static_assert(HashIndex::kAbsent == kNoToken);
  return index_.find(hash(bytes), [&](Token other) { return piece(other) == bytes; });
}

Token Vocabulary::find_plain(std::string_view bytes) const {
  const Token token = find(bytes);
  return token == kNoToken || is_control(token) ? kNoToken : token;
}

void Vocabulary::add(std::string_view spelling, TokenKind kind, Unescape unescape) {
  if (spelling.size() > kMaxSpellingSize) {
    fail("token {} has {} bytes, and the limit is {}", size(), spelling.size(), kMaxSpellingSize);
  }
  const bool ends = spells_an_end(spelling, kind);
  if (ends) kind = TokenKind::kControl;
  if (kind == TokenKind::kControl && std::ranges::contains(kReplyTags, spelling)) kind = TokenKind::kUserDefined;
  if (spelling.empty() || spells_padding(spelling, size())) kind = TokenKind::kPadding;

  const size_t offset = pieces_.size();
  if (kind == TokenKind::kNormal) {
    unescape(spelling, pieces_);
  } else if (kind == TokenKind::kByte) {
    pieces_ += parse_byte(spelling);
  } else if (kind != TokenKind::kPadding) {
    pieces_ += spelling;
  }
  entries_.push_back({offset, static_cast<uint16_t>(pieces_.size() - offset), kind, ends});
}

void Vocabulary::index(TokenKind kind) {
  for (Token token = 0; token < size(); ++token) {
    if (entries_[token].kind == kind && find(piece(token)) == kNoToken) index_.insert(hash(piece(token)), token);
  }
}

Token Vocabulary::named_token(const Gguf& model, std::string_view role, std::string_view usual_spelling) const {
  const std::string key = std::format("tokenizer.ggml.{}_token_id", role);
  if (const auto token = model.find<int64_t>(key)) {
    if (!contains(*token)) fail("{} is {}, but the vocabulary has {} tokens", key, *token, size());
    return static_cast<Token>(*token);
  }
  const Token usual = find(usual_spelling);
  return usual != kNoToken && is_control(usual) ? usual : kNoToken;
}

}  // namespace gallop
