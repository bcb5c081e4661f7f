#include "tokenizer/sentence_piece.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "base/error.h"
#include "tokenizer/pair_merger.h"
#include "tokenizer/unicode.h"

namespace gallop {
namespace {

// How the vocabulary writes a space. In a text, too, it means a space.
constexpr std::string_view kSpaceMark = "▁";

void restore_spaces(std::string_view spelling, std::string& bytes) {
  for (size_t mark = 0; (mark = spelling.find(kSpaceMark)) != std::string_view::npos;) {
    bytes.append(spelling.substr(0, mark)).push_back(' ');
    spelling.remove_prefix(mark + kSpaceMark.size());
  }
  bytes += spelling;
}

}  // namespace

SentencePiece::SentencePiece(const Gguf& model)
    : SubwordModel(model, restore_spaces),
      scores_(model.get<std::vector<float>>("tokenizer.ggml.scores")),
      adds_space_(model.find<bool>("tokenizer.ggml.add_space_prefix").value_or(true)) {
  const int size = vocabulary().size();
  if (std::ssize(scores_) != size) fail("the vocabulary has {} tokens but {} scores", size, scores_.size());
  for (Token token = 0; token < size; ++token) {
    if (std::isnan(scores_[token])) fail("the score of token {} is not a number", token);
    const TokenKind kind = vocabulary().kind(token);
    if (kind == TokenKind::kByte) byte_tokens_[static_cast<unsigned char>(vocabulary().piece(token)[0])] = token;
    if (kind == TokenKind::kUnknown && unknown_ == kNoToken) unknown_ = token;
  }
}

void SentencePiece::encode(std::string_view text, std::vector<Token>& tokens) const {
  std::string spaced = adds_space_ ? " " : "";
  restore_spaces(text, spaced);
  const auto stretch = [&](uint32_t begin, uint32_t end) {
    return std::string_view(spaced).substr(begin, end - begin);
  };

  PairMerger merger;
  for (uint32_t begin = 0, end = 0; begin < spaced.size(); begin = end) {
    end = begin + first_character(stretch(begin, spaced.size())).size;
    merger.add({.token = vocabulary().find_plain(stretch(begin, end)), .begin = begin, .end = end});
  }
  const auto find = [&](const Symbol& left, const Symbol& right) -> std::optional<Merge> {
    const Token token = vocabulary().find_plain(stretch(left.begin, right.end));
    if (token == kNoToken) return std::nullopt;
    return Merge{.cost = -scores_[token], .token = token};
  };
  merger.run(find, [&](const Symbol& symbol) {
    if (symbol.token == kNoToken) {
      encode_bytes(stretch(symbol.begin, symbol.end), tokens);
    } else {
      tokens.push_back(symbol.token);
    }
  });
}

void SentencePiece::encode_bytes(std::string_view character, std::vector<Token>& tokens) const {
  if (std::ranges::all_of(character, [&](unsigned char byte) { return byte_tokens_[byte] != kNoToken; })) {
    for (const unsigned char byte : character) tokens.push_back(byte_tokens_[byte]);
  } else if (unknown_ != kNoToken) {
    tokens.push_back(unknown_);
  }
}

}  // namespace gallop
