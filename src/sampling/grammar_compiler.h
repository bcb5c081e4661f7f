#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "sampling/guidance.h"
#include "tokenizer/tokenizer.h"

namespace gallop {

// Compiles grammars for one vocabulary, and keeps the most recently used. Any thread may use it. It does no work
// until the first grammar is wanted. A grammar that is wrong throws an Error that says why.
class GrammarCompiler {
 public:
  // Of the control tokens, only `spelled_controls` count as text.
  explicit GrammarCompiler(Tokenizer tokenizer, std::vector<Token> spelled_controls = {});

  // `gbnf` is in llama.cpp's notation.
  std::shared_ptr<const Grammar> compile(const std::string& gbnf) const;
  // The grammar that `key` stands for. If that is not in the cache, `write_ebnf` gives it in XGrammar's notation.
  std::shared_ptr<const Grammar> compile(const std::string& key, const std::function<std::string()>& write_ebnf) const;

  const Tokenizer& tokenizer() const { return tokenizer_; }

 private:
  struct Shared;

  Tokenizer tokenizer_;
  std::vector<Token> spelled_controls_;
  std::shared_ptr<Shared> shared_;
};

}  // namespace gallop
