#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "chat/jinja/lexer.h"

namespace gallop::jinja {

// The parser's place among the lexemes. A `word` is a symbol or a name.
class Cursor {
 public:
  explicit Cursor(std::vector<Lexeme> lexemes) : lexemes_(std::move(lexemes)) {}

  const Lexeme& peek(size_t ahead = 0) const { return lexemes_[std::min(position_ + ahead, lexemes_.size() - 1)]; }
  bool at(Lexeme::Kind kind) const { return peek().kind == kind; }
  bool at(std::string_view word, size_t ahead = 0) const {
    const Lexeme& next = peek(ahead);
    return (next.kind == Lexeme::Kind::kSymbol || next.kind == Lexeme::Kind::kName) && next.text == word;
  }

  const std::string& take() { return lexemes_[std::min(position_++, lexemes_.size() - 1)].text; }
  bool accept(std::string_view word) { return at(word) && !take().empty(); }

  void expect(std::string_view word) {
    if (!accept(word)) reject(std::format("'{}'", word));
  }

  const std::string& expect_name() {
    if (!at(Lexeme::Kind::kName)) reject("a name");
    return take();
  }

  // Calls `parse_item` for each item of a list with commas, and takes the word that closes it.
  void each_until(std::string_view closing, auto parse_item) {
    while (!at(closing)) {
      parse_item();
      if (!accept(",")) break;
    }
    expect(closing);
  }

  [[noreturn]] void reject(std::string_view wanted) const {
    if (at(Lexeme::Kind::kEnd)) fail("expected {}, but the template ends", wanted);
    fail("expected {}, but got {:.40?}", wanted, peek().text);
  }

 private:
  std::vector<Lexeme> lexemes_;
  size_t position_ = 0;
};

}  // namespace gallop::jinja
