#pragma once

#include <string>
#include <string_view>

#include "tokenizer/tokenizer.h"

// GBNF is llama.cpp's notation for grammars, and EBNF here is XGrammar's. They differ in details.
namespace gallop {

// The name that from_gbnf gives to the root rule.
inline constexpr std::string_view kGbnfRoot = ".gbnf-root";

// The same rules, on the same lines, in EBNF. None is named "root", and those whose names start with a dot start with
// ".gbnf-". Throws an Error for some faults, and leaves the others to XGrammar.
std::string from_gbnf(std::string_view gbnf, const Tokenizer& tokenizer);

// The string, character class, comment, name or single character that `text` starts with, in either notation.
std::string_view first_lexeme(std::string_view text);

}  // namespace gallop
