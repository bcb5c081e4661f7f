#include "tokenizer/tokenizer.h"

#include <algorithm>
#include <format>

#include "base/error.h"
#include "base/text.h"
#include "tokenizer/byte_bpe.h"
#include "tokenizer/sentence_piece.h"
#include "tokenizer/special_tokens.h"
#include "tokenizer/unicode.h"

namespace gallop {
namespace {

// Positions are 32 bits wide, and normalising may triple a text.
constexpr size_t kMaxTextSize = size_t{256} << 20;

std::shared_ptr<const SubwordModel> load_subwords(const Gguf& model) {
  const auto kind = model.get<std::string_view>("tokenizer.ggml.model");
  if (kind == "gpt2") return std::make_shared<ByteBpe>(model);
  if (kind == "llama") return std::make_shared<SentencePiece>(model);
  fail("the tokenizer '{}' is not supported; tokenizer.ggml.model must be gpt2 or llama", kind);
}

bool overlaps(std::span<const ByteRange> ranges, ByteRange wanted) {
  const auto range = std::ranges::upper_bound(ranges, wanted.begin, {}, &ByteRange::end);
  return range != ranges.end() && range->begin < wanted.end;
}

// Other user-defined tokens, such as runs of spaces, are ordinary text to the model.
bool is_tag(std::string_view spelling) {
  return (spelling.starts_with('<') && spelling.ends_with('>')) ||
         (spelling.starts_with('[') && spelling.ends_with(']'));
}

std::string describe(std::string_view piece) { return piece.empty() ? "unused" : std::format("{:?}", piece); }

}  // namespace

Tokenizer::Tokenizer(const Gguf& model)
    : subwords_(load_subwords(model)), specials_(std::make_shared<SpecialTokens>(subwords_->vocabulary())) {
  adds_bos_ =
      bos() != kNoToken && model.find<bool>("tokenizer.ggml.add_bos_token").value_or(subwords_->usually_adds_bos());
  adds_eos_ = eos() != kNoToken && model.find<bool>("tokenizer.ggml.add_eos_token").value_or(false);
  normalises_ = model.find<bool>("tokenizer.ggml.normalizer.nfc").value_or(false);
}

int Tokenizer::size() const { return subwords_->vocabulary().size(); }

Token Tokenizer::bos() const { return subwords_->vocabulary().bos(); }

Token Tokenizer::eos() const { return subwords_->vocabulary().eos(); }

bool Tokenizer::ends_generation(Token token) const {
  const Vocabulary& vocabulary = subwords_->vocabulary();
  return vocabulary.contains(token) && vocabulary.ends_generation(token);
}

bool Tokenizer::is_control(Token token) const {
  const Vocabulary& vocabulary = subwords_->vocabulary();
  return vocabulary.contains(token) && vocabulary.is_control(token);
}

std::string_view Tokenizer::piece(Token token) const {
  const Vocabulary& vocabulary = subwords_->vocabulary();
  return vocabulary.contains(token) ? vocabulary.piece(token) : std::string_view();
}

std::vector<Token> Tokenizer::encode(std::string_view text, EncodeOptions options) const {
  if (text.size() > kMaxTextSize) fail("a text of over {} cannot be tokenised", format_bytes(kMaxTextSize));
  std::vector<Token> tokens;
  if (options.add_special && adds_bos_) tokens.push_back(bos());
  size_t done = 0;
  for (size_t position = 0; position < text.size();) {
    const Token special = specials_->may_start_with(text[position]) ? special_at(text, position, options) : kNoToken;
    if (special == kNoToken) {
      ++position;
      continue;
    }
    encode_ordinary(text.substr(done, position - done), tokens);
    tokens.push_back(special);
    position += piece(special).size();
    done = position;
  }
  encode_ordinary(text.substr(done), tokens);
  if (options.add_special && adds_eos_) tokens.push_back(eos());
  return tokens;
}

std::string Tokenizer::decode(std::span<const Token> tokens) const {
  std::string text;
  for (const Token token : tokens) {
    if (!subwords_->vocabulary().contains(token)) fail("token {} is outside the vocabulary of {}", token, size());
    text += piece(token);
  }
  return text;
}

std::optional<std::string> Tokenizer::difference_from(const Tokenizer& other) const {
  for (Token token = 0; token < std::max(size(), other.size()); ++token) {
    if (piece(token) != other.piece(token)) {
      return std::format("token {} is {} in one vocabulary and {} in the other", token, describe(piece(token)),
                         describe(other.piece(token)));
    }
  }
  return std::nullopt;
}

Token Tokenizer::special_at(std::string_view text, size_t position, const EncodeOptions& options) const {
  return specials_->match(text.substr(position), [&](Token token) {
    const std::string_view spelling = piece(token);
    if (is_control(token) && !options.parse_special) return false;
    if (!is_control(token) && !is_tag(spelling)) return true;
    return !overlaps(options.quoted, {position, position + spelling.size()});
  });
}

void Tokenizer::encode_ordinary(std::string_view text, std::vector<Token>& tokens) const {
  if (text.empty()) return;
  if (normalises_) {
    subwords_->encode(to_nfc(text), tokens);
  } else {
    subwords_->encode(text, tokens);
  }
}

}  // namespace gallop
