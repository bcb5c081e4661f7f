#include "tokenizer/word_splitter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "base/error.h"
#include "base/text.h"
#include "tokenizer/unicode.h"

namespace gallop {
namespace {

// The publishers write \s, which in PCRE2 would also take U+180E; hence \p{Wspace}. Every character starts a match, and
// only single characters repeat, so matching needs no stack that grows with the text.
constexpr std::string_view kGpt2 = R"('s|'t|'re|'ve|'m|'ll|'d | \ ?\p{L}+ | \ ?\p{N}+ | \ ?[^\p{Wspace}\p{L}\p{N}]+
                                      | \p{Wspace}+(?!\P{Wspace}) | \p{Wspace}+)";

// GPT-2's, after cutting out each digit: to the spaces before it, a digit looks like the end of the text.
constexpr std::string_view kSmolLm = R"('s|'t|'re|'ve|'m|'ll|'d | \ ?\p{L}+ | \p{N} | \ ?[^\p{Wspace}\p{L}\p{N}]+
                                        | \p{Wspace}+(?![^\p{Wspace}\p{N}]) | \p{Wspace}+)";

constexpr std::string_view kLlama3 = R"((?i:'s|'t|'re|'ve|'m|'ll|'d) | [^\r\n\p{L}\p{N}]?\p{L}+ | \p{N}{1,3}
                                        | \ ?[^\p{Wspace}\p{L}\p{N}]+[\r\n]*
                                        | \p{Wspace}*[\r\n]+ | \p{Wspace}+(?!\P{Wspace}) | \p{Wspace}+)";

constexpr std::string_view kQwen2 = R"((?i:'s|'t|'re|'ve|'m|'ll|'d) | [^\r\n\p{L}\p{N}]?\p{L}+ | \p{N}
                                       | \ ?[^\p{Wspace}\p{L}\p{N}]+[\r\n]*
                                       | \p{Wspace}*[\r\n]+ | \p{Wspace}+(?!\P{Wspace}) | \p{Wspace}+)";

constexpr std::string_view kQwen35 = R"((?i:'s|'t|'re|'ve|'m|'ll|'d) | [^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+ | \p{N}
                                        | \ ?[^\p{Wspace}\p{L}\p{M}\p{N}]+[\r\n]*
                                        | \p{Wspace}*[\r\n]+ | \p{Wspace}+(?!\P{Wspace}) | \p{Wspace}+)";

constexpr auto kPreTokenizers = std::to_array<PreTokenizer>({
    {.name = "deepseek-r1-qwen", .pattern = kQwen2},
    {.name = "gpt-2", .pattern = kGpt2},
    {.name = "llama-bpe", .pattern = kLlama3, .prefers_whole_words = true, .adds_bos = true},
    {.name = "llama3", .pattern = kLlama3, .prefers_whole_words = true, .adds_bos = true},
    {.name = "qwen2", .pattern = kQwen2},
    {.name = "qwen35", .pattern = kQwen35},
    {.name = "smollm", .pattern = kSmolLm},
});

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

PCRE2_SPTR units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

pcre2_code* compile(std::string_view pattern) {
  int error = 0;
  size_t offset = 0;
  return pcre2_compile(units(pattern), pattern.size(), PCRE2_UTF | PCRE2_ANCHORED | PCRE2_EXTENDED, &error, &offset,
                       nullptr);
}

}  // namespace

const PreTokenizer& find_pre_tokenizer(std::string_view name) {
  const auto* found = std::ranges::find(kPreTokenizers, name, &PreTokenizer::name);
  if (found == kPreTokenizers.end()) {
    fail("the pre-tokenizer '{}' is not supported; tokenizer.ggml.pre must be one of {}", name,
         join(kPreTokenizers | std::views::transform(&PreTokenizer::name), ", "));
  }
  return *found;
}

class WordSplitter::Pattern {
 public:
  explicit Pattern(std::string_view source) : code_(compile(source), pcre2_code_free) {
    if (const int error = pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE); error != 0) {
      fail("PCRE2 cannot compile the pre-tokenizer's pattern to machine code (error {})", error);
    }
    pcre2_set_match_limit(context_.get(), UINT32_MAX);
  }

  // `text` is valid UTF-8.
  void split(std::string_view text, std::vector<std::string_view>& words) const {
    const Owned<pcre2_match_data> match(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    const size_t& match_end = pcre2_get_ovector_pointer(match.get())[1];
    for (size_t begin = 0; begin < text.size(); begin = match_end) {
      const int result = pcre2_jit_match(code_.get(), units(text), text.size(), begin, 0, match.get(), context_.get());
      if (result < 0) fail("PCRE2 cannot split the text into words (error {})", result);
      words.push_back(text.substr(begin, match_end - begin));
    }
  }

 private:
  Owned<pcre2_code> code_;
  Owned<pcre2_match_context> context_{pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

WordSplitter::WordSplitter(const PreTokenizer& pre_tokenizer)
    : pattern_(std::make_unique<Pattern>(pre_tokenizer.pattern)) {}

WordSplitter::~WordSplitter() = default;

std::vector<std::string_view> WordSplitter::split(std::string_view text) const {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    const std::string_view run = first_run(text);
    if (first_character(run).valid()) {
      pattern_->split(run, words);
    } else {
      words.push_back(run);
    }
    text.remove_prefix(run.size());
  }
  return words;
}

}  // namespace gallop
