#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "weights/gguf.h"

namespace gallop {

class SpecialTokens;
class SubwordModel;

struct ByteRange {
  size_t begin;
  size_t end;
};

struct EncodeOptions {
  bool add_special = false;   // Add BOS and EOS where the model asks for them.
  bool parse_special = true;  // Read the spelling of a control token as that token.
  // Parts of the text, in order, that no control token may overlap, nor a user-defined tag such as <think>.
  std::span<const ByteRange> quoted = {};
};

// Immutable, so any thread may use it. It keeps no reference to the file.
class Tokenizer {
 public:
  // Throws an Error for a vocabulary that is damaged or of a kind that we lack.
  explicit Tokenizer(const Gguf& model);

  int size() const;
  Token bos() const;  // kNoToken if the model has none.
  Token eos() const;
  bool adds_bos() const { return adds_bos_; }
  // An id outside the vocabulary is neither of these, and its piece is empty.
  bool ends_generation(Token token) const;
  bool is_control(Token token) const;

  std::vector<Token> encode(std::string_view text, EncodeOptions options = {}) const;
  // The bytes that a token stands for, which may be part of a character. For a control token, its spelling.
  std::string_view piece(Token token) const;
  // The pieces, joined. Throws an Error for an id outside the vocabulary.
  std::string decode(std::span<const Token> tokens) const;

  // Nothing if every id means the same in both, else a phrase that names the first to differ. One vocabulary may have
  // more padding than the other.
  std::optional<std::string> difference_from(const Tokenizer& other) const;

 private:
  Token special_at(std::string_view text, size_t position, const EncodeOptions& options) const;
  void encode_ordinary(std::string_view text, std::vector<Token>& tokens) const;

  std::shared_ptr<const SubwordModel> subwords_;
  std::shared_ptr<const SpecialTokens> specials_;
  bool adds_bos_ = false;
  bool adds_eos_ = false;
  bool normalises_ = false;
};

}  // namespace gallop
