#include "sampling/guidance.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

#include "base/error.h"
#include "sampling/grammar_compiler.h"
#include "sampling/sampler.h"

namespace gallop::guidance_test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

GrammarCompiler compiler_for(const std::string& vocabulary) {
  return GrammarCompiler(Tokenizer(Gguf(GALLOP_ROOT "/.cache/llama.cpp/models/ggml-vocab-" + vocabulary + ".gguf")));
}

const GrammarCompiler& compiler() {
  static const GrammarCompiler gpt2 = compiler_for("gpt-2");
  return gpt2;
}

const Tokenizer& tokenizer() { return compiler().tokenizer(); }

Guidance under(const std::string& gbnf) { return {.grammar = compiler().compile(gbnf)}; }

bool matches(const std::string& gbnf, std::string_view text) {
  std::vector<Token> tokens = tokenizer().encode(text);
  tokens.push_back(tokenizer().eos());
  return Sampler({}, tokenizer(), {}, under(gbnf)).permits(tokens);
}

std::vector<float> noise(std::mt19937& random) {
  std::vector<float> logits(tokenizer().size());
  for (float& logit : logits) logit = static_cast<float>(random() % 4096) / 512;  // With many ties.
  return logits;
}

std::vector<float> favouring(Token token, const Tokenizer& vocabulary = tokenizer()) {
  std::vector<float> logits(vocabulary.size());
  logits[token] = 100;
  return logits;
}

// What comes out when the model wants `script`, and takes it up again after anything forced.
std::string play(Sampler& sampler, const std::vector<Token>& script) {
  std::string text;
  for (size_t done = 0; done < script.size() && !sampler.thought().gave_up();) {
    const Token token = sampler.sample(favouring(script[done]));
    text += tokenizer().piece(token);
    if (token == script[done]) ++done;
  }
  return text;
}

std::string play(const ThoughtRules& rules, std::string_view script) {
  Sampler sampler({}, tokenizer(), {}, {.thought = rules});
  return play(sampler, tokenizer().encode(script));
}

ThoughtRules thinking(int budget) { return {.close_tag = "</think>", .opened = true, .budget = budget}; }

std::vector<Token> forced_chain(Sampler& sampler, std::vector<Token> path, size_t most) {
  for (Token token; path.size() < most && (token = sampler.forced(path)) != kNoToken;) path.push_back(token);
  return path;
}

TEST(Gbnf, ReadsTheNotationOfLlamaCpp) {
  const std::vector<std::array<std::string, 3>> cases = {
      {R"(root ::= "a" . "c")", "a\u00e9c", "ac"},
      {R"(root ::= "\x41B\[\]\u00e9")", "AB[]\u00e9", "A"},
      {"root ::= \"a\" ws \"b\"\nws ::= | \" \" | \"\\n\" [ \\t]{0,2}", "ab", "a  b"},
      {"root ::= (\"a\" |) b\nb ::= \"b\" |\nc ::=", "", "ba"},
      {"root ::= true | 1st\ntrue ::= \"yes\"\n1st ::= Regex\nRegex ::= \"no\"", "no", "true"},
      {"\xEF\xBB\xBF# A \"comment\r\n\r\nroot ::= [a\\-c]{,2} # more\r\n", "a-", "b"},
      {R"x(root ::= "(" root ")" | "")x", "(())", "(()"},
      {R"(root ::= root "+1" | "1")", "1+1+1", "1+"},
      {R"(root ::= "#" [^#\]]+ "{1}")", "#x.{1}", "#]{1}"},
      {"root ::= <[64]> !<[64]>", "a b", "a b c"},
  };
  for (const auto& [gbnf, good, bad] : cases) {
    EXPECT_TRUE(matches(gbnf, good)) << gbnf;
    EXPECT_FALSE(matches(gbnf, bad)) << gbnf;
  }
}

TEST(Gbnf, CompilesTheGrammarsThatLlamaCppShips) {
  int count = 0;
  for (const auto& file : std::filesystem::directory_iterator(GALLOP_ROOT "/.cache/llama.cpp/grammars")) {
    if (file.path().extension() != ".gbnf") continue;
    const std::string gbnf = (std::ostringstream() << std::ifstream(file.path()).rdbuf()).str();
    EXPECT_NO_THROW(compiler().compile(gbnf)) << file.path();
    if (file.path().stem() == "json") EXPECT_TRUE(matches(gbnf, R"({"a": [1.5, "\n", null]})"));
    ++count;
  }
  EXPECT_GT(count, 5);
}

TEST(Gbnf, SaysWhatIsWrongAndKeepsQuiet) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "no rule named root"},
      {"root ::= a", "\"a\" is not defined"},
      {"\nroot ::= \"a", "line 2"},
      {"root ::= [z-a]", "character class"},
      {"root ::= \"a\"{3", "'}' is missing"},
      {"root ::= \"a\"{99999999999}", "counts past"},
      {"root ::= \"a\"\n%", "line 2: unexpected '%'"},
      {"root ::= <nonsense>", "not one token"},
      {"root ::= " + std::string(100'000, '('), "nest more than"},
      {"root ::= [a]" + std::string(9000, '?'), "more than 8192 rules"},
      {std::string(2'000'000, ' '), "longer than"},
  };
  testing::internal::CaptureStderr();
  for (const auto& [gbnf, message] : cases) {
    EXPECT_THAT([&] { compiler().compile(gbnf); }, ThrowsMessage<Error>(HasSubstr(message)));
  }
  EXPECT_FALSE(Sampler({}, tokenizer(), {}, under("root ::= \"\"")).permits(std::vector(2, tokenizer().eos())));
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST(Gbnf, ALongChainOfRulesNeedsNoDeepStack) {
  std::string gbnf = "root ::= r0\n";
  for (int i = 0; i < 8000; ++i) gbnf += std::format("r{} ::= r{}\n", i, i + 1);
  EXPECT_TRUE(matches(gbnf + "r8000 ::= \"a\"", "a"));
}

TEST(GrammarCompiler, KeepsOnlyTheRecentlyUsed) {
  const auto used = compiler().compile("root ::= \"used\"");
  const auto idle = compiler().compile("root ::= \"idle\"");
  for (int i = 0; i < 100; ++i) {
    compiler().compile(std::format("root ::= \"{}\"", i));
    EXPECT_EQ(compiler().compile("root ::= \"used\""), used);
  }
  EXPECT_NE(compiler().compile("root ::= \"idle\""), idle);
}

// The reference bans each token that the grammar forbids, and knows no grammar. The other sampler is pestered with
// questions about drafts.
TEST(Guided, SamplesAsIfEveryTokenWereMaskedFirst) {
  const std::vector<SamplingParams> settings = {
      {.temperature = 0},
      {.seed = 1},
      {.seed = 2, .top_k = 0, .min_p = 0},
      {.seed = 3, .top_k = 20, .presence_penalty = 1.5F, .logit_bias = {{1, 6.0F}, {11, 3.0F}, {65, 9.0F}}},
  };
  const std::string gbnf = R"(root ::= ("{\"" [^"\n]{1,12} "\": " ([0-9]+ | "null" | [a-m ]*) "}"){9})";
  std::mt19937 random(1);
  for (const SamplingParams& params : settings) {
    Sampler guided(params, tokenizer(), {}, under(gbnf));
    Sampler reference(params, tokenizer(), {});
    for (int step = 0; step < 12; ++step) {
      const std::vector<float> logits = noise(random);
      std::vector<float> masked = logits;
      for (Token token = 0; token < tokenizer().size(); ++token) {
        if (!guided.permits({&token, 1})) masked[token] = -1e9;
      }
      forced_chain(guided, {}, 3);
      guided.permits(tokenizer().encode("a b"));
      ASSERT_EQ(guided.sample(logits), reference.sample(masked)) << "seed " << params.seed << ", step " << step;
    }
  }
}

TEST(Guided, EndsOnlyWhereTheGrammarDoes) {
  Sampler sampler({}, tokenizer(), {}, under(R"(root ::= "ab")"));
  std::string text;
  for (Token token; (token = sampler.sample(favouring(tokenizer().eos()))) != tokenizer().eos();) {
    text += tokenizer().piece(token);
  }
  EXPECT_EQ(text, "ab");
}

TEST(Guided, FailsWhenNoTokenIsLeft) {
  Sampler sampler({}, tokenizer(), {}, under("root ::= root"));
  EXPECT_THAT([&] { sampler.sample(favouring(0)); }, ThrowsMessage<Error>(HasSubstr("leaves no token")));
}

TEST(Guided, IgnoresTheEndOfTheTurnOnlyWhileTheGrammarGoesOn) {
  Sampler sampler({.ignore_eos = true}, tokenizer(), {}, under(R"(root ::= "a"? "b"?)"));
  EXPECT_THAT(play(sampler, {tokenizer().eos()}), testing::EndsWith("b<|endoftext|>"));
}

TEST(Guided, MayEndAfterItsLastWordsButNotInAThought) {
  const auto ends_after = [](std::string_view text, int top_k) {
    const Guidance guidance = {
        .grammar = compiler().compile(R"(root ::= [^!]* "!")"), .thought = thinking(-1), .last_words = "bye"};
    Sampler sampler({.top_k = top_k}, tokenizer(), {}, guidance);
    play(sampler, tokenizer().encode(text));
    return sampler.sample(favouring(tokenizer().eos())) == tokenizer().eos();
  };
  for (const int top_k : {0, 20}) {
    EXPECT_TRUE(ends_after("</think>Well, bye\n", top_k));
    EXPECT_FALSE(ends_after("</think>bye now", top_k));
    EXPECT_FALSE(ends_after("bye", top_k));
  }
}

TEST(Guided, GivesUpOnAGrammarThatIsTooSlow) {
  const auto too_slow = ThrowsMessage<Error>(HasSubstr("too slow"));
  Guidance guidance = under("root ::= s \"!\"\ns ::= s s | [a-z ]");
  Sampler sampler({.top_k = 0}, tokenizer(), {}, guidance);
  const std::vector<Token> words(20'000, tokenizer().encode(" hello")[0]);
  EXPECT_FALSE(sampler.permits(words));
  EXPECT_THAT([&] { play(sampler, words); }, too_slow);
  guidance.prefill = tokenizer().decode(words);
  EXPECT_THAT([&] { Sampler({}, tokenizer(), {}, guidance); }, too_slow);
}

TEST(Guided, ResumesAfterAPrefill) {
  Guidance guidance = under(R"(root ::= "one two")");
  guidance.prefill = "one";
  EXPECT_TRUE(Sampler({}, tokenizer(), {}, guidance).permits(tokenizer().encode(" two")));
  guidance.prefill = "other";
  EXPECT_THAT([&] { Sampler({}, tokenizer(), {}, guidance); }, ThrowsMessage<Error>(HasSubstr("does not fit")));
  guidance.prefill_must_fit = false;
  EXPECT_TRUE(Sampler({}, tokenizer(), {}, guidance).permits(tokenizer().encode("one")));
}

TEST(Guided, SuggestsForcedTextAsTheTokenizerCutsIt) {
  Sampler sampler({}, tokenizer(), {}, under(R"(root ::= ("Yes" | "No") ", and here is the reason:" [a-z]+)"));
  EXPECT_EQ(sampler.forced({}), kNoToken);
  EXPECT_EQ(forced_chain(sampler, tokenizer().encode("No"), 99), tokenizer().encode("No, and here is the reason:"));
  play(sampler, tokenizer().encode("Yes, and"));
  EXPECT_EQ(forced_chain(sampler, {}, 99), tokenizer().encode(" here is the reason:"));
  EXPECT_EQ(sampler.forced(tokenizer().encode("!")), kNoToken);
}

TEST(Guided, SuggestsEndlessForcedTextPieceByPiece) {
  Sampler sampler({}, tokenizer(), {}, under(R"(root ::= " again" root)"));
  EXPECT_EQ(forced_chain(sampler, {}, 40), std::vector(40, tokenizer().encode(" again")[0]));
}

TEST(Guided, AddsNoSpaceWithSentencePiece) {
  const GrammarCompiler llama = compiler_for("llama-spm");
  Sampler sampler({}, llama.tokenizer(), {}, {.grammar = llama.compile(R"(root ::= "Hello there")")});
  EXPECT_EQ(llama.tokenizer().decode(forced_chain(sampler, {}, 99)), "Hello there");
}

TEST(Thought, EndsWhenItsBudgetIsSpent) {
  EXPECT_EQ(play(thinking(0), "a b c"), "</think>a b c");
  EXPECT_EQ(play(thinking(2), "a b c"), "a b</think> c");
  EXPECT_EQ(play(thinking(-1), "a b c"), "a b c");
  EXPECT_EQ(play(thinking(6), "a<</think> b c d e f"), "a<</think> b c d e f");
  ThoughtRules rules = thinking(1);
  rules.message = " Enough.";
  EXPECT_EQ(play(rules, "a b c"), "a Enough.</think> b c");
}

TEST(Thought, IsNotCutInsideACharacterOrItsOwnTag) {
  ASSERT_GT(tokenizer().encode("\U0001F9E0").size(), 1);
  EXPECT_EQ(play(thinking(1), "\U0001F9E0 a"), "\U0001F9E0</think> a");
  EXPECT_EQ(play(thinking(2), "a</think> b"), "a</think> b");
}

TEST(Thought, MayBeOpenedOnlyAtTheStart) {
  const ThoughtRules rules = {.open_tag = "<think>", .close_tag = "</think>", .budget = 1};
  EXPECT_EQ(play(rules, "\n<think> a b"), "\n<think> a</think> b");
  EXPECT_EQ(play(rules, "a <think> b c"), "a <think> b c");
}

TEST(Thought, DraftsSeeTheEndingComing) {
  Sampler sampler({}, tokenizer(), {}, {.thought = thinking(2)});
  EXPECT_TRUE(sampler.permits(tokenizer().encode("a b</think> c")));
  EXPECT_FALSE(sampler.permits(tokenizer().encode("a b c")));
  EXPECT_EQ(forced_chain(sampler, tokenizer().encode("a b"), 99), tokenizer().encode("a b</think>"));
  EXPECT_EQ(play(sampler, tokenizer().encode("x y z")), "x y</think> z");
}

TEST(Thought, AnAnswerFollowsAForcedEnding) {
  const Token end = tokenizer().eos();
  std::vector<float> logits = favouring(end);
  logits[tokenizer().encode("Yes")[0]] = 50;
  Sampler sampler({}, tokenizer(), {}, {.thought = thinking(0)});
  EXPECT_EQ(play(sampler, tokenizer().encode("\n")), "</think>\n");
  EXPECT_EQ(tokenizer().piece(sampler.sample(logits)), "Yes");
  EXPECT_EQ(sampler.sample(logits), end);
  Sampler mute({}, tokenizer(), {}, {.grammar = compiler().compile(R"(root ::= "</think>")"), .thought = thinking(0)});
  EXPECT_EQ(play(mute, {end}), "</think><|endoftext|>");
}

TEST(Thought, IsClosedIfTheTurnWouldEndInItWithNoCall) {
  ThoughtRules rules = thinking(-1);
  rules.call_tag = "<call>";
  EXPECT_THAT(play(rules, "a<|endoftext|>"), testing::StartsWith("a</think>"));
  EXPECT_EQ(play(rules, "a<call>b<|endoftext|>"), "a<call>b<|endoftext|>");
}

TEST(Thought, IsFreeButItsCallsMustFitTheGrammarToEndTheTurn) {
  Guidance guidance = under(R"gbnf(root ::= [^/]* ("/think>" [^<]* ("<call>good" [\n]?)?)?)gbnf");
  guidance.thought = thinking(-1);
  guidance.thought.call_tag = "<call>";
  const auto ends_after = [&](std::string_view text) {
    Sampler sampler({}, tokenizer(), {}, guidance);
    EXPECT_EQ(play(sampler, tokenizer().encode(text)), text);
    return sampler.sample(favouring(tokenizer().eos())) == tokenizer().eos();
  };
  EXPECT_TRUE(ends_after("So <call>good"));
  EXPECT_TRUE(ends_after("So <call>good\n</think>\n\n"));
  EXPECT_FALSE(ends_after("So <call>bad"));
  EXPECT_FALSE(ends_after("So <call>bad\n</think>\n\n"));
  EXPECT_TRUE(ends_after("So <call>bad\n</think>\n\nNever mind."));
}

TEST(Thought, EndsOnRequestButOnlyOnce) {
  Sampler sampler({}, tokenizer(), {}, {.thought = thinking(-1)});
  sampler.end_thought();
  EXPECT_EQ(play(sampler, tokenizer().encode("a")), "</think>a");
  sampler.end_thought();
  EXPECT_EQ(play(sampler, tokenizer().encode("b")), "b");
}

std::vector<Token> looping(int lead, int period, int length) {
  std::vector<Token> tokens(length);
  for (int i = 0; i < length; ++i) tokens[i] = i < lead ? 5000 + i : 1000 + (i - lead) % period;
  return tokens;
}

TEST(LoopGuard, WantsCoverageAndTwoRoundsOfAShortEnoughPeriod) {
  EXPECT_TRUE(ends_in_loop(looping(100, 1, 868), {}));
  EXPECT_FALSE(ends_in_loop(looping(100, 1, 867), {}));
  EXPECT_TRUE(ends_in_loop(looping(100, 512, 1124), {}));
  EXPECT_FALSE(ends_in_loop(looping(100, 512, 1123), {}));
  EXPECT_FALSE(ends_in_loop(looping(0, 513, 3000), {}));
  EXPECT_FALSE(ends_in_loop(looping(0, 500, 3000), {.window = 800}));
}

TEST(LoopGuard, ClosesOrStopsALoopingThought) {
  const std::vector<Token> script = looping(10, 7, 1100);
  const std::string thought = tokenizer().decode(std::span(script).first(1024));
  const auto played = [&](const LoopGuard& guard, bool opened = true) {
    Sampler sampler({.temperature = 0}, tokenizer(), {},
                    {.thought = {.close_tag = "</think>", .opened = opened, .loop_guard = guard}});
    return play(sampler, script);
  };
  EXPECT_EQ(played({}), thought + "</think>" + tokenizer().decode(std::span(script).subspan(1024)));
  EXPECT_EQ(played({.mode = LoopGuard::Mode::kStop}), thought);
  EXPECT_EQ(played({.interventions = 0}), thought);
  EXPECT_EQ(played({.mode = LoopGuard::Mode::kOff}), tokenizer().decode(script));
  EXPECT_EQ(played({}, false), tokenizer().decode(script));
  EXPECT_THAT([&] { played({.check_interval = 0}); }, ThrowsMessage<Error>(HasSubstr("check-interval")));
}

MATCHER_P2(has_chance, token, chance, "") {
  return arg.token == token && std::abs(std::exp(arg.logit) - chance) < 1e-4;
}

TEST(Chances, AreTheModelsOrTheChains) {
  std::vector<float> logits(tokenizer().size(), -100);
  logits[7] = std::log(5.0F);
  logits[3] = std::log(3.0F);
  logits[9] = std::log(2.0F);
  logits.push_back(50);  // Padding.
  Sampler sampler({.temperature = 1, .top_k = 2}, tokenizer(), {});
  const Token chosen = sampler.sample(logits);
  const TokenChances before = sampler.chances(logits, chosen, 3, false);
  EXPECT_THAT(before.best, ElementsAre(has_chance(7, 0.5), has_chance(3, 0.3), has_chance(9, 0.2)));
  EXPECT_THAT(before.chosen, has_chance(chosen, chosen == 7 ? 0.5 : 0.3));
  const TokenChances after = sampler.chances(logits, chosen, 3, true);
  EXPECT_THAT(after.best, ElementsAre(has_chance(7, 0.625), has_chance(3, 0.375)));
  EXPECT_THAT(after.chosen, has_chance(chosen, chosen == 7 ? 0.625 : 0.375));
}

}  // namespace
}  // namespace gallop::guidance_test
