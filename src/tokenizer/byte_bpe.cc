#include "tokenizer/byte_bpe.h"

#include <string>

#include "base/error.h"
#include "tokenizer/unicode.h"

namespace gallop {
namespace {

// The file spells each byte as a visible character: itself if it is one in Latin-1, else the next from U+0100 on.
// This is the reverse table, with -1 for the characters that stand for no byte.
constexpr auto kByteOfCharacter = [] {
  std::array<int, 256 + 68> bytes{};
  bytes.fill(-1);
  int next_stand_in = 256;
  for (int byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    bytes[visible ? byte : next_stand_in++] = byte;
  }
  return bytes;
}();

void unescape(std::string_view spelling, std::string& bytes) {
  while (!spelling.empty()) {
    const auto [code, size] = first_character(spelling);
    if (code < kByteOfCharacter.size() && kByteOfCharacter[code] >= 0) {
      bytes += static_cast<char>(kByteOfCharacter[code]);
    } else {
      bytes += spelling.substr(0, size);
    }
    spelling.remove_prefix(size);
  }
}

uint64_t hash(Token left, Token right) { return static_cast<uint64_t>(left) << 32 | static_cast<uint32_t>(right); }

}  // namespace

ByteBpe::ByteBpe(const Gguf& model)
    : SubwordModel(model, unescape),
      pre_tokenizer_(find_pre_tokenizer(model.get<std::string_view>("tokenizer.ggml.pre"))),
      splitter_(pre_tokenizer_),
      reachable_(vocabulary().size()) {
  for (int byte = 0; byte < 256; ++byte) {
    byte_tokens_[byte] = vocabulary().find_plain(std::string(1, static_cast<char>(byte)));
  }
  const auto spellings = model.get<std::vector<std::string_view>>("tokenizer.ggml.merges");
  rules_.reserve(spellings.size());
  rule_index_ = HashIndex(spellings.size());
  for (const std::string_view spelling : spellings) {
    const Rule rule = parse_rule(spelling);
    if (!vocabulary().is_control(rule.merged)) add_rule(rule);
  }
}

void ByteBpe::encode(std::string_view text, std::vector<Token>& tokens) const {
  PairMerger merger;
  for (const std::string_view word : splitter_.split(text)) {
    const Token whole =
        word.size() == 1 ? byte_tokens_[static_cast<unsigned char>(word.front())] : vocabulary().find_plain(word);
    if (whole != kNoToken &&
        (pre_tokenizer_.prefers_whole_words || reachable_[whole].load(std::memory_order_relaxed))) {
      tokens.push_back(whole);
      continue;
    }
    const size_t first = tokens.size();
    encode_word(word, merger, tokens);
    if (tokens.size() > first && tokens[first] == whole) reachable_[whole].store(true, std::memory_order_relaxed);
  }
}

ByteBpe::Rule ByteBpe::parse_rule(std::string_view spelling) const {
  const size_t space = spelling.find(' ', 1);
  if (space == std::string_view::npos) fail("the merge '{}' is not two tokens with a space between", spelling);
  std::string bytes;
  unescape(spelling.substr(0, space), bytes);
  const size_t cut = bytes.size();
  unescape(spelling.substr(space + 1), bytes);

  const auto find = [&](std::string_view piece) {
    const Token token = vocabulary().find(piece);
    if (token == kNoToken) fail("the merge '{}' needs a token that is not in the vocabulary", spelling);
    return token;
  };
  const std::string_view merged = bytes;
  return {.left = find(merged.substr(0, cut)), .right = find(merged.substr(cut)), .merged = find(merged)};
}

void ByteBpe::add_rule(const Rule& rule) {
  if (find_merge(rule.left, rule.right)) return;
  rule_index_.insert(hash(rule.left, rule.right), static_cast<int32_t>(rules_.size()));
  rules_.push_back(rule);
}

std::optional<Merge> ByteBpe::find_merge(Token left, Token right) const {
  const int32_t rank = rule_index_.find(hash(left, right),
                                        [&](int32_t i) { return rules_[i].left == left && rules_[i].right == right; });
  if (rank == HashIndex::kAbsent) return std::nullopt;
  return Merge{.cost = static_cast<double>(rank), .token = rules_[rank].merged};
}

void ByteBpe::encode_word(std::string_view word, PairMerger& merger, std::vector<Token>& tokens) const {
  for (uint32_t i = 0; i < word.size(); ++i) {
    // Some vocabularies lack a few bytes, and their publishers' tokenizers drop them too.
    const Token token = byte_tokens_[static_cast<unsigned char>(word[i])];
    if (token != kNoToken) merger.add({.token = token, .begin = i, .end = i + 1});
  }
  merger.run([&](const Symbol& left, const Symbol& right) { return find_merge(left.token, right.token); },
             [&](const Symbol& symbol) { tokens.push_back(symbol.token); });
}

}  // namespace gallop
