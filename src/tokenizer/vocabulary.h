#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "tokenizer/hash_index.h"
#include "weights/gguf.h"

namespace gallop {

// Numbered as in `tokenizer.ggml.token_type`.
enum class TokenKind : uint8_t { kNormal = 1, kUnknown, kControl, kUserDefined, kPadding, kByte };

// What each id stands for.
class Vocabulary {
 public:
  // Appends the bytes of a normal token, given its spelling in the file.
  using Unescape = void (*)(std::string_view spelling, std::string& bytes);

  Vocabulary(const Gguf& model, Unescape unescape);

  int size() const { return static_cast<int>(entries_.size()); }
  bool contains(int64_t token) const { return token >= 0 && token < size(); }

  TokenKind kind(Token token) const { return entries_[token].kind; }
  bool is_control(Token token) const {
    return kind(token) == TokenKind::kControl || kind(token) == TokenKind::kUnknown;
  }
  bool ends_generation(Token token) const { return entries_[token].ends_generation; }
  std::string_view piece(Token token) const {
    return std::string_view(pieces_).substr(entries_[token].offset, entries_[token].size);
  }

  // These return kNoToken where there is none.
  Token bos() const { return bos_; }
  Token eos() const { return eos_; }
  Token find(std::string_view bytes) const;
  Token find_plain(std::string_view bytes) const;  // Never a control token.

 private:
  struct Entry {
    size_t offset;
    uint16_t size;
    TokenKind kind;
    bool ends_generation;
  };

  void add(std::string_view spelling, TokenKind kind, Unescape unescape);
  void index(TokenKind kind);
  Token named_token(const Gguf& model, std::string_view role, std::string_view usual_spelling = {}) const;

  std::vector<Entry> entries_;
  std::string pieces_;
  HashIndex index_;
  Token bos_ = kNoToken;
  Token eos_ = kNoToken;
};

}  // namespace gallop
