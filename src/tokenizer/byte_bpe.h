#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <string_view>
#include <vector>

#include "tokenizer/hash_index.h"
#include "tokenizer/pair_merger.h"
#include "tokenizer/subword_model.h"
#include "tokenizer/word_splitter.h"

namespace gallop {

// GPT-2's scheme: split into words, start from bytes, and merge by a ranked list of pairs.
class ByteBpe final : public SubwordModel {
 public:
  explicit ByteBpe(const Gguf& model);

  void encode(std::string_view text, std::vector<Token>& tokens) const override;
  bool usually_adds_bos() const override { return pre_tokenizer_.adds_bos; }

 private:
  struct Rule {
    Token left;
    Token right;
    Token merged;
  };

  Rule parse_rule(std::string_view spelling) const;
  void add_rule(const Rule& rule);
  std::optional<Merge> find_merge(Token left, Token right) const;
  void encode_word(std::string_view word, PairMerger& merger, std::vector<Token>& tokens) const;

  PreTokenizer pre_tokenizer_;
  WordSplitter splitter_;
  std::array<Token, 256> byte_tokens_{};
  std::vector<Rule> rules_;  // By rank.
  HashIndex rule_index_;
  // For each token, whether merging its bytes has been seen to give it. Most words are such a token, and then need no
  // merging. Finding out for all tokens at once would slow the start.
  mutable std::vector<std::atomic<bool>> reachable_;
};

}  // namespace gallop
