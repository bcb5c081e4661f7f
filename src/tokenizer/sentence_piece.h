#pragma once

#include <string_view>
#include <vector>

#include "tokenizer/subword_model.h"

namespace gallop {

// Llama 2's scheme: start from characters, and merge the pair whose joined piece has the highest score.
class SentencePiece final : public SubwordModel {
 public:
  explicit SentencePiece(const Gguf& model);

  void encode(std::string_view text, std::vector<Token>& tokens) const override;
  bool usually_adds_bos() const override { return true; }

 private:
  void encode_bytes(std::string_view character, std::vector<Token>& tokens) const;

  std::vector<float> scores_;
  std::vector<Token> byte_tokens_ = std::vector(256, kNoToken);
  Token unknown_ = kNoToken;
  bool adds_space_;
};

}  // namespace gallop
