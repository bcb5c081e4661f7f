#pragma once

#include <memory>
#include <string>

#include "sampling/guidance.h"
#include "tokenizer/tokenizer.h"

namespace gallop {

// Compiles grammars for one vocabulary, and keeps the most recently used. Any thread may use it. It does no work
// until the first grammar is wanted.
class GrammarCompiler {
 public:
  explicit GrammarCompiler(Tokenizer tokenizer);

  // `gbnf` is in llama.cpp's notation, with XGrammar's extensions. Throws an Error that says what is wrong with it.
  std::shared_ptr<const Grammar> compile(const std::string& gbnf, const std::string& root = "root") const;

 private:
  class Cache;
  std::shared_ptr<Cache> cache_;
};

}  // namespace gallop
