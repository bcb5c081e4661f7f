#pragma once

#include <memory>
#include <string_view>
#include <vector>

namespace gallop {

// One value of `tokenizer.ggml.pre`.
struct PreTokenizer {
  std::string_view name;
  std::string_view pattern;
  bool prefers_whole_words = false;  // A word that is in the vocabulary is taken without merging.
  bool adds_bos = false;
};

// Throws an Error that lists the known names.
const PreTokenizer& find_pre_tokenizer(std::string_view name);

// Cuts a text into the words that merges may not cross.
class WordSplitter {
 public:
  explicit WordSplitter(const PreTokenizer& pre_tokenizer);
  ~WordSplitter();

  // The words cover the text. A run of bytes that are not UTF-8 is a word of its own.
  std::vector<std::string_view> split(std::string_view text) const;

 private:
  class Pattern;
  std::unique_ptr<const Pattern> pattern_;
};

}  // namespace gallop
