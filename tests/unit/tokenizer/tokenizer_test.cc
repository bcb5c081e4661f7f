#include "tokenizer/tokenizer.h"

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <fstream>
#include <map>
#include <ranges>
#include <sstream>

#include "base/error.h"
#include "tokenizer/unicode.h"

namespace gallop {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::Optional;
using testing::ThrowsMessage;

std::string vocabulary_path(const std::string& name) {
  return GALLOP_ROOT "/.cache/llama.cpp/models/ggml-vocab-" + name + ".gguf";
}

const Tokenizer& load(const std::string& name) {
  static std::map<std::string, Tokenizer> loaded;
  if (!loaded.contains(name)) loaded.emplace(name, Gguf(vocabulary_path(name)));
  return loaded.at(name);
}

// Each part ends with the terminator.
std::vector<std::string> read_parts(const std::string& path, std::string_view terminator) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  auto parts = text.view() | std::views::split(terminator) | std::ranges::to<std::vector<std::string>>();
  if (!parts.empty()) parts.pop_back();
  return parts;
}

std::string repeat(std::string_view unit, size_t size) {
  std::string text;
  while (text.size() < size) text += unit;
  return text;
}

std::vector<std::string> end_spellings(const Tokenizer& tokenizer) {
  std::vector<std::string> spellings;
  for (Token token = 0; token < tokenizer.size(); ++token) {
    if (tokenizer.ends_generation(token)) spellings.emplace_back(tokenizer.piece(token));
  }
  return spellings;
}

class EveryVocabulary : public testing::TestWithParam<std::string> {
 protected:
  const Tokenizer& tokenizer = load(GetParam());

  bool survives(const std::string& text) const {
    const bool gains_space = !text.empty() && (GetParam() == "llama-spm" || GetParam() == "phi-3");
    return tokenizer.decode(tokenizer.encode(text, {.parse_special = false})) == (gains_space ? " " + text : text);
  }
};

INSTANTIATE_TEST_SUITE_P(Tokenizer, EveryVocabulary,
                         testing::Values("gpt-2", "llama-bpe", "llama-spm", "phi-3", "qwen2", "qwen35"));

TEST_P(EveryVocabulary, GivesLlamaCppsExpectedIds) {
  const auto texts = read_parts(vocabulary_path(GetParam()) + ".inp", "\n__ggml_vocab_test__\n");
  const auto lines = read_parts(vocabulary_path(GetParam()) + ".out", "\n");
  ASSERT_GT(texts.size(), 40);
  ASSERT_EQ(texts.size(), lines.size());
  for (const auto& [text, line] : std::views::zip(texts, lines)) {
    std::istringstream ids(line);
    const auto expected = std::views::istream<Token>(ids) | std::ranges::to<std::vector>();
    EXPECT_EQ(tokenizer.encode(text, {.parse_special = false}), expected) << text;
  }
}

TEST_P(EveryVocabulary, AnyBytesSurviveARoundTrip) {
  const auto fragment = rc::gen::oneOf(rc::gen::arbitrary<std::string>(),
                                       rc::gen::element<std::string>("é", "\xE2\x82", "\xED\xA0\x80", "\xC0\x80", " "));
  EXPECT_TRUE(rc::check([&] {
    const auto fragments = *rc::gen::container<std::vector<std::string>>(fragment);
    RC_ASSERT(survives(fragments | std::views::join | std::ranges::to<std::string>()));
  }));
}

// At this size, quadratic work would never finish.
TEST_P(EveryVocabulary, TakesAMegabyteOfOneThing) {
  for (const auto* unit : {"a", " ", "\n ", "7", "\u3000", "\xFF", "<|"}) {
    EXPECT_TRUE(survives(repeat(unit, 1 << 20) + "x")) << unit;
  }
}

TEST(Tokenizer, ReadsControlTokensOnlyWhenAsked) {
  const Tokenizer& qwen = load("qwen2");
  EXPECT_THAT(qwen.encode("a<|im_end|>b"), ElementsAre(64, 151645, 65));
  EXPECT_THAT(qwen.encode("a<|im_end|>b", {.parse_special = false}), Not(Contains(151645)));
  EXPECT_TRUE(qwen.is_control(151645));
  EXPECT_EQ(qwen.piece(151645), "<|im_end|>");
}

TEST(Tokenizer, NoControlTokenOverlapsQuotedText) {
  const auto is_token = [](ByteRange quoted) {
    return std::ranges::contains(load("qwen2").encode("a<|im_end|>b", {.quoted = {&quoted, 1}}), 151645);
  };
  EXPECT_TRUE(is_token({0, 1}));
  EXPECT_FALSE(is_token({3, 9}));
  EXPECT_TRUE(is_token({11, 12}));
  EXPECT_FALSE(is_token({0, 2}));
  EXPECT_FALSE(is_token({1, 11}));
  EXPECT_FALSE(is_token({10, 12}));
}

TEST(Tokenizer, AddsBosWhereTheModelWantsIt) {
  EXPECT_THAT(load("llama-bpe").encode("a", {.add_special = true}), ElementsAre(128000, 64));
  EXPECT_THAT(load("llama-spm").encode("a", {.add_special = true}), ElementsAre(1, 263));
  EXPECT_THAT(load("qwen2").encode("a", {.add_special = true}), ElementsAre(64));
}

TEST(Tokenizer, SentencePiecePutsASpaceAfterEachSpecialToken) {
  EXPECT_THAT(load("llama-spm").encode("<s>a</s>a"), ElementsAre(1, 263, 2, 263));
}

TEST(Tokenizer, KnowsWhatEndsGeneration) {
  EXPECT_THAT(end_spellings(load("llama-bpe")), ElementsAre("<|end_of_text|>", "<|eot_id|>"));
  EXPECT_THAT(end_spellings(load("llama-spm")), ElementsAre("</s>"));
  EXPECT_THAT(end_spellings(load("qwen2")), ElementsAre("<|endoftext|>", "<|im_end|>"));
}

TEST(Tokenizer, RefusesToDecodeAnUnknownId) {
  for (const Token token : {-1, 50257}) {
    EXPECT_THAT([&] { load("gpt-2").decode({&token, 1}); }, ThrowsMessage<Error>(HasSubstr("outside the vocabulary")));
  }
}

TEST(Tokenizer, RefusesOtherKindsByName) {
  EXPECT_THAT([] { load("falcon"); }, ThrowsMessage<Error>(AllOf(HasSubstr("'falcon'"), HasSubstr("qwen35, smollm"))));
  EXPECT_THAT([] { load("bert-bge"); }, ThrowsMessage<Error>(HasSubstr("'bert'")));
}

TEST(Tokenizer, NamesTheFirstIdThatDiffers) {
  EXPECT_EQ(load("qwen2").difference_from(load("qwen2")), std::nullopt);
  EXPECT_THAT(load("llama-spm").difference_from(load("phi-3")),
              Optional(HasSubstr("token 32000 is unused in one vocabulary and \"<|endoftext|>\" in the other")));
}

TEST(Unicode, NormalisesAroundStrayBytes) { EXPECT_EQ(to_nfc("e\u0301\xFF\u1100\u1161"), "\u00E9\xFF\uAC00"); }

TEST(Unicode, OrdersAMegabyteOfMarks) {
  constexpr size_t kHalf = 1 << 19;
  EXPECT_TRUE(to_nfc(repeat("\u0301\u0323", 2 * kHalf)) == repeat("\u0323", kHalf) + repeat("\u0301", kHalf));
}

}  // namespace
}  // namespace gallop
