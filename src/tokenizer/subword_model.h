#pragma once

#include <string_view>
#include <vector>

#include "base/token.h"
#include "tokenizer/vocabulary.h"

namespace gallop {

// A vocabulary, and the way to cut ordinary text into it.
class SubwordModel {
 public:
  virtual ~SubwordModel() = default;

  const Vocabulary& vocabulary() const { return vocabulary_; }

  // Appends the tokens of one stretch of text between special tokens. It never reads a control token's spelling.
  virtual void encode(std::string_view text, std::vector<Token>& tokens) const = 0;
  // Whether a prompt starts with BOS, where the file does not say.
  virtual bool usually_adds_bos() const = 0;

 protected:
  SubwordModel(const Gguf& model, Vocabulary::Unescape unescape) : vocabulary_(model, unescape) {}

 private:
  Vocabulary vocabulary_;
};

}  // namespace gallop
