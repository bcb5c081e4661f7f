#include "sampling/grammar_compiler.h"

#include "base/error.h"

namespace gallop {

GrammarCompiler::GrammarCompiler(Tokenizer) {}

std::shared_ptr<const Grammar> GrammarCompiler::compile(const std::string&, const std::string&) const {
  fail("grammars are not supported");
}

}  // namespace gallop
