#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "weights/gguf.h"

namespace gallop {

struct EncodeOptions {
  bool add_special = false;   // Add BOS and EOS where the model asks for them.
  bool parse_special = true;  // Read the spelling of a control token as that token.
};

// Immutable, so any thread may use it. It keeps no reference to the file.
class Tokenizer {
 public:
  // Throws an Error for a vocabulary that is damaged or of a kind that we lack.
  explicit Tokenizer(const Gguf& model);

  int size() const;
  Token bos() const;  // kNoToken if the model has none.
  Token eos() const;
  bool ends_generation(Token token) const;
  bool is_control(Token token) const;

  std::vector<Token> encode(std::string_view text, EncodeOptions options = {}) const;
  // The bytes that a token stands for, which may be part of a character. For a control token, its spelling.
  std::string_view piece(Token token) const;
  // Throws an Error for an id outside the vocabulary.
  std::string decode(std::span<const Token> tokens) const;
};

}  // namespace gallop
