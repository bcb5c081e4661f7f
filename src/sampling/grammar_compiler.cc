#include "sampling/grammar_compiler.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "base/error.h"
#include "sampling/gbnf.h"
#include "sampling/grammar.h"

// XGrammar is built to report through these two. Its warnings are about input that it goes on to reject or to loosen.
namespace xgrammar {

// NOLINTBEGIN(readability-identifier-naming, misc-use-internal-linkage)
[[noreturn]] void LogFatalImpl(const std::string&, int, const std::string& message) { throw gallop::Error(message); }
void LogMessageImpl(const std::string&, int, int, const std::string&) {}
// NOLINTEND(readability-identifier-naming, misc-use-internal-linkage)

}  // namespace xgrammar

namespace gallop {
namespace {

constexpr size_t kCachedGrammars = 64;
constexpr size_t kCachedGrammarBytes = size_t{64} << 20;
// XGrammar gives a third of this to the masks of rules that grammars share, and the rest to a cache that we do not use.
constexpr int64_t kSharedMaskBytes = int64_t{96} << 20;

// No grammar allows a token without text, except to end the reply.
xgrammar::TokenizerInfo describe_vocabulary(const Tokenizer& tokenizer, std::span<const Token> spelled_controls) {
  std::vector<std::string> pieces(tokenizer.size());
  std::vector<int32_t> ends;
  for (Token token = 0; token < tokenizer.size(); ++token) {
    if (tokenizer.ends_generation(token)) {
      ends.push_back(token);
    } else if (!tokenizer.is_control(token) || std::ranges::contains(spelled_controls, token)) {
      pieces[token] = tokenizer.piece(token);
    }
  }
  return {pieces, xgrammar::VocabType::RAW, std::nullopt, ends};
}

}  // namespace

class RecentGrammars {
 public:
  std::shared_ptr<const Grammar> find(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(entries_, key, &Entry::key);
    if (found == entries_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found);
    return found->grammar;
  }

  void add(std::string key, std::shared_ptr<const Grammar> grammar) {
    const std::scoped_lock lock(mutex_);
    entries_.emplace_front(std::move(key), std::move(grammar));
    // A grammar gains masks as it is used, so each is measured anew.
    size_t bytes = 0;
    size_t count = 0;
    entries_.remove_if([&](const Entry& entry) {
      bytes += entry.key.size() + entry.grammar->compiled.MemorySizeBytes();
      ++count;
      return count > 1 && (count > kCachedGrammars || bytes > kCachedGrammarBytes);
    });
  }

 private:
  struct Entry {
    std::string key;
    std::shared_ptr<const Grammar> grammar;
  };

  std::mutex mutex_;
  std::list<Entry> entries_;  // The latest first.
};

struct GrammarCompiler::Shared {
  std::once_flag started;
  std::optional<xgrammar::GrammarCompiler> compiler;
  RecentGrammars recent;
};

GrammarCompiler::GrammarCompiler(Tokenizer tokenizer, std::vector<Token> spelled_controls)
    : tokenizer_(std::move(tokenizer)),
      spelled_controls_(std::move(spelled_controls)),
      shared_(std::make_shared<Shared>()) {}

std::shared_ptr<const Grammar> GrammarCompiler::compile(const std::string& gbnf) const {
  return compile("gbnf " + gbnf,
                 [&] { return std::format("{}\nroot ::= {}", from_gbnf(gbnf, tokenizer_), kGbnfRoot); });
}

std::shared_ptr<const Grammar> GrammarCompiler::compile(const std::string& key,
                                                        const std::function<std::string()>& write_ebnf) const {
  if (auto grammar = shared_->recent.find(key)) return grammar;
  const std::string ebnf = write_ebnf();
  std::call_once(shared_->started, [&] {
    // Most places in a grammar never need a mask, so masks are made on demand.
    shared_->compiler.emplace(describe_vocabulary(tokenizer_, spelled_controls_), /*max_threads=*/1,
                              /*cache_enabled=*/true, kSharedMaskBytes, /*enable_dynamic_compilation=*/true);
  });
  try {
    auto grammar = std::make_shared<const Grammar>(shared_->compiler->CompileGrammar(ebnf), !ebnf.contains("Token("));
    shared_->recent.add(key, grammar);
    return grammar;
  } catch (const std::exception& error) {
    fail("the grammar is invalid: {}", error.what());
  }
}

}  // namespace gallop
