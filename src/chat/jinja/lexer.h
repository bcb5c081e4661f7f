#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace gallop::jinja {

struct Lexeme {
  enum class Kind { kData, kName, kString, kNumber, kSymbol, kEnd };

  Kind kind;
  std::string text;  // A string has its escapes decoded. The delimiters of tags are symbols, without their `-` or `+`.
  int line;
};

// Drops comments, and white space as Jinja's `trim_blocks` and `lstrip_blocks` do. The last lexeme is kEnd.
std::vector<Lexeme> lex(std::string_view source);

}  // namespace gallop::jinja
