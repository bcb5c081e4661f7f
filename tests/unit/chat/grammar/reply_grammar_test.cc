#include "chat/grammar/reply_grammar.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "base/error.h"
#include "sampling/sampler.h"

namespace gallop::reply_grammar_test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;
using Mode = ToolChoice::Mode;

const GrammarCompiler& compiler() {
  static const GrammarCompiler gpt2(Tokenizer(Gguf(GALLOP_ROOT "/.cache/llama.cpp/models/ggml-vocab-gpt-2.gguf")));
  return gpt2;
}

class Language {
 public:
  explicit Language(const ReplyShape& shape, const ThoughtRules& thought = {})
      : sampler_({}, compiler().tokenizer(), {}, {.grammar = reply_grammar(compiler(), shape, thought)}) {}

  bool starts(const std::string& text) { return sampler_.permits(compiler().tokenizer().encode(text)); }
  bool has(const std::string& text) { return starts(text + "<|endoftext|>"); }

 private:
  Sampler sampler_;
};

const std::vector<Tool>& tools() {
  static const std::vector<Tool> all = {
      {"write", "", Json::parse(R"({"properties": {"path": {"type": "string"}, "text": {"type": "string"}},
                                    "required": ["path", "text"]})")},
      {"seek", "", Json::parse(R"({"properties": {"line": {"type": "integer"}, "exact": {"type": ["boolean", "null"]},
                                   "side": {"enum": ["left", "right"]}}, "required": ["line"]})")},
      {"stop", "", nullptr},
  };
  return all;
}

std::string xml(const std::string& name, const std::vector<std::pair<std::string, std::string>>& arguments = {}) {
  std::string call = "<tool_call>\n<function=" + name + ">\n";
  for (const auto& [key, value] : arguments) call += std::format("<parameter={}>\n{}\n</parameter>\n", key, value);
  return call + "</function>\n</tool_call>";
}

std::string hermes(const std::string& name, const std::string& arguments = "{}") {
  return std::format("<tool_call>\n{{\"name\": \"{}\", \"arguments\": {}}}\n</tool_call>", name, arguments);
}

TEST(ReplyGrammar, IsNullWithNothingToEnforceAndIsCached) {
  EXPECT_EQ(reply_grammar(compiler(), {}), nullptr);
  EXPECT_EQ(reply_grammar(compiler(), {.tools = tools(), .choice = {Mode::kNone}}), nullptr);
  EXPECT_EQ(reply_grammar(compiler(), {.tools = tools()}), reply_grammar(compiler(), {.tools = tools()}));
}

TEST(ReplyGrammar, RefusesWhatCannotBeMeant) {
  const auto refused = [](const ReplyShape& shape, const char* message) {
    EXPECT_THAT([&] { reply_grammar(compiler(), shape); }, ThrowsMessage<Error>(HasSubstr(message)));
  };
  refused({.choice = {Mode::kRequired}}, "no tools");
  refused({.tools = tools(), .choice = {Mode::kNamed, "fly"}}, "\"fly\"");
  refused({.schema = Json::object(), .gbnf = "root ::= [a]"}, "not both");
  refused({.gbnf = "\nroot ::= a"}, "line 2");
}

TEST(ReplyGrammar, XmlParametersComeInAnyOrderAndTyped) {
  Language language({.tools = tools(), .format = ToolFormat::kQwenXml});
  EXPECT_TRUE(language.has("Just <b>text</b>."));
  EXPECT_TRUE(language.has("First:\n\n" + xml("write", {{"text", ""}, {"path", "a"}}) + "\n" + xml("stop")));
  EXPECT_TRUE(language.has(xml("seek", {{"side", "left"}, {"line", "-3"}, {"exact", "True"}})));
  EXPECT_TRUE(language.has(xml("seek", {{"exact", "null"}, {"line", "0"}})));
  EXPECT_FALSE(language.has(xml("fly")));
  EXPECT_FALSE(language.has(xml("write", {{"path", "a"}})));
  EXPECT_FALSE(language.has(xml("write", {{"path", "a"}, {"path", "b"}, {"text", "c"}})));
  EXPECT_FALSE(language.has(xml("seek", {{"line", "three"}})));
  EXPECT_FALSE(language.has(xml("seek", {{"line", "3"}, {"side", "up"}})));
  EXPECT_FALSE(language.has("<tool_call>\n<function=stop>\n"));
}

TEST(ReplyGrammar, AnXmlValueMayHoldTags) {
  Language language({.tools = tools(), .format = ToolFormat::kQwenXml});
  const std::string text = "\n\"</tool_call>\n</parameter>\n<p>\n</parameter>\n</x></function><parameter=a>\u00e9\n";
  EXPECT_TRUE(language.has(xml("write", {{"path", text}, {"text", text}})));
  // A tag that is not allowed is stopped at its start.
  const std::string path = "<tool_call>\n<function=write>\n<parameter=path>\na\n</parameter>\n";
  EXPECT_FALSE(language.starts(path + "</function"));
  EXPECT_FALSE(language.starts(path + "<parameter=text>\nb\n</parameter>\n<parameter"));
}

TEST(ReplyGrammar, AnXmlValueEndsAtALooselyFramedTag) {
  Language language({.tools = tools(), .format = ToolFormat::kQwenXml});
  for (const std::string gap : {"", "\n\n"}) {
    const std::string path = "<tool_call>\n<function=write>\n<parameter=path>\na\n</parameter>" + gap;
    EXPECT_TRUE(language.has(std::format("{}<parameter=text>\nb\n</parameter>{}</function>\n</tool_call>", path, gap)));
    EXPECT_FALSE(language.starts(path + "</function"));
  }
}

TEST(ReplyGrammar, AMentionOfTheTagForcesNoCall) {
  for (const ToolFormat format : {ToolFormat::kQwenXml, ToolFormat::kHermesJson}) {
    Language language({.tools = tools(), .format = format});
    EXPECT_TRUE(language.has("Use the `<tool_call>` tag, as in <tool_call></tool_call>, or <tool_call>"));
    for (const char* call : {"<tool_call>\nfly", "<tool_call><function=fly>", R"(<tool_call>{"name": "fly")"}) {
      EXPECT_FALSE(language.starts(call)) << call;
    }
  }
}

TEST(ReplyGrammar, BindsACallWithNoWrapperIfItNamesATool) {
  const auto bare = [](const std::string& call) { return call.substr(12, call.size() - 25); };
  for (const bool parallel : {true, false}) {
    Language language({.tools = tools(), .format = ToolFormat::kQwenXml, .parallel_calls = parallel});
    EXPECT_TRUE(language.has("So:\n" + bare(xml("seek", {{"line", "3"}}))));
    EXPECT_TRUE(language.has(bare(xml("stop")) + "\n</tool_call>"));
    EXPECT_FALSE(language.has("So:\n" + bare(xml("seek", {{"line", "three"}}))));
    EXPECT_FALSE(language.has("See <function=a> <function=seek></function>"));
    EXPECT_TRUE(language.has("Write <function=seek> first, or\n" + bare(xml("see", {{"line", "three"}}))));
  }
}

TEST(ReplyGrammar, EveryRequiredArgumentMustComeInWhateverOrder) {
  Json schema;
  for (const char* name : {"a", "b", "c", "d", "e", "f"}) schema["properties"][name] = {{"const", 1}};
  schema["required"] = {"a", "b", "c", "d"};
  const Tool tool = {"f", "", schema};
  Language language({.tools = {&tool, 1}});
  std::string order = "abcde";
  do {
    std::string arguments;
    for (const char name : order) {
      const bool complete = arguments.size() == 32 && (name == 'e');
      EXPECT_EQ(language.has(hermes("f", "{" + arguments.substr(std::min<size_t>(2, arguments.size())) + "}")),
                complete);
      arguments += std::format(", \"{}\": 1", name);
    }
    EXPECT_TRUE(language.has(hermes("f", "{" + arguments.substr(2) + "}"))) << order;
  } while (std::ranges::next_permutation(order).found);
}

TEST(ReplyGrammar, ObeysTheChoiceAndParallelCalls) {
  const std::string stop = hermes("stop");
  const std::string seek = hermes("seek", R"({"line": 1})");
  Language required({.tools = tools(), .choice = {Mode::kRequired}});
  EXPECT_TRUE(required.has(stop + "\n" + seek));
  EXPECT_FALSE(required.has(""));
  EXPECT_FALSE(required.starts("Hello"));
  Language named({.tools = tools(), .choice = {Mode::kNamed, "seek"}});
  EXPECT_TRUE(named.has(seek));
  EXPECT_FALSE(named.has(stop));
  EXPECT_FALSE(named.has(seek + "\n" + seek));
  Language single({.tools = tools(), .parallel_calls = false});
  EXPECT_TRUE(single.has("Well. " + stop));
  EXPECT_FALSE(single.has(stop + "\n" + stop));
}

TEST(ReplyGrammar, ALlamaReplyIsACallOnlyIfItNamesATool) {
  Language language({.tools = tools(), .format = ToolFormat::kLlamaJson});
  EXPECT_TRUE(language.has(R"({"name": "seek", "parameters": {"line": 1}})"));
  EXPECT_TRUE(language.has(R"(<|python_tag|>{"name": "stop", "parameters": {}})"));
  EXPECT_TRUE(language.has(R"({"name": "Seeker", "age": 3})"));
  EXPECT_TRUE(language.has("\u00c9coute."));
  EXPECT_FALSE(language.has(R"({"name": "seek", "parameters": {}})"));
}

TEST(ReplyGrammar, AThoughtIsFreeButAnAnswerMustFollow) {
  const ReplyShape shape = {.tools = tools(), .schema = Json{{"type", "integer"}}};
  Language opened(shape, {.close_tag = "</think>", .opened = true});
  EXPECT_TRUE(opened.has("Say <tool_call> or {?\n</think>\n\n12"));
  EXPECT_TRUE(opened.has("</think>" + hermes("stop")));
  EXPECT_FALSE(opened.has("12"));
  EXPECT_FALSE(opened.has("</think>twelve</think>12"));
  Language optional(shape, {.open_tag = "<think>", .close_tag = "</think>"});
  EXPECT_TRUE(optional.has("12"));
  EXPECT_TRUE(optional.has("<think>\nHm.\n</think>\n\n12"));
  EXPECT_FALSE(optional.starts("Hm"));
  EXPECT_TRUE(Language({.tools = tools()}, {.close_tag = "</think>", .opened = true}).has("Hm.\n" + hermes("stop")));
  EXPECT_TRUE(Language({.gbnf = R"(root ::= "yes")"}, {.close_tag = "</think>", .opened = true}).has("no</think>yes"));
}

TEST(ReplyGrammar, JsonCannotBePaddedForEver) {
  Language language({.schema = Json{{"type", "object"}}});
  EXPECT_TRUE(
      language.has(Json::parse(R"({"a": [1, {"b": -2.5e-3}, []], "\u0001\"": "\ud83d\ude00"})").dump(4, ' ', true)));
  EXPECT_FALSE(language.starts("{" + std::string(50, ' ')));
  EXPECT_FALSE(language.starts("{\n\n\n"));
  EXPECT_FALSE(language.starts("{\"a\": " + std::string(50, '1')));
  EXPECT_FALSE(language.has(R"({"a": "\ud83d"})"));
  EXPECT_FALSE(language.has("[]"));
}

TEST(ReplyGrammar, JsonIsValidUtf8) {
  for (const char* schema : {R"({"type": "object"})", R"({"propertyNames": {"maxLength": 9}})",
                             R"({"properties": {"a": {}}, "additionalProperties": true})"}) {
    Language language({.schema = Json::parse(schema)});
    for (const std::string good : {"\u00e9", "\u0800", "\ud7ff", "\ue000", "\U0010FFFF"}) {
      EXPECT_TRUE(language.starts("{\"" + good + "\"")) << schema << good;
    }
    for (const std::string bad :
         {"\x80", "\xC0\x80", "\xE0\x80\x80", "\xED\xA0\x80", "\xF0\x80\x80\x80", "\xF4\x90\x80\x80"}) {
      EXPECT_FALSE(language.starts("{\"" + bad)) << schema << testing::PrintToString(bad);
    }
  }
}

// The Python tests check that what these grammars allow is valid. Here, they must not allow too little.
TEST(ReplyGrammar, AllowsValidValues) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"type": "string", "maxLength": 65536})", R"("a\nb")"},
      {R"({"type": "string", "minLength": 3, "maxLength": 3})", "\"\u00e9\\n\\\"\""},
      {R"({"pattern": "\\S"})", R"("two words")"},
      {R"({"pattern": "^#"})", R"("# a\nb")"},
      {R"x({"pattern": "^(?!x)[\\s\\S]+$"})x", R"("a\nb")"},
      {R"({"pattern": "^((("})", R"("a")"},
      {R"({"format": "colour"})", R"("red")"},
      {R"({"format": "date-time"})", R"("2024-02-28T10:00:00Z")"},
      {R"({"type": "integer", "minimum": 0})", "1700000000000000000"},
      {R"({"type": "number", "minimum": 0, "maximum": 1})", "0.25"},
      {R"({"type": "number", "minimum": 1e-9, "maximum": 2e-9})", "1.5e-9"},
      {R"({"type": "string", "nullable": true})", "null"},
      {R"({"type": "object", "properties": {}})", R"({"any": 1})"},
      {R"({"properties": {"ab": {"type": "null"}}, "additionalProperties": true})", R"({"a": 1, "abc": 2, "": 3})"},
      {R"({"items": {"$ref": "#"}})", "[[], [[]]]"},
      {R"({"$ref": "#"})", "1"},
      {R"({"$ref": "other.json#/a"})", "1"},
      {R"({"type": "integer", "minimum": 3, "maximum": 1})", "2"},
      {R"({"type": 7, "required": true, "enum": 3, "anyOf": {}, "properties": [1], "maxItems": "2"})", "{}"},
      {"false", "1"},
  };
  for (const auto& [schema, value] : cases) EXPECT_TRUE(Language({.schema = Json::parse(schema)}).has(value)) << schema;
}

TEST(ReplyGrammar, LoosensSchemasThatWouldExplode) {
  Json doubling = {{"$ref", "#/$defs/0"}};
  Json chain = doubling;
  for (int i = 0; i < 1000; ++i) {
    const Json next = {{"$ref", std::format("#/$defs/{}", i + 1)}};
    if (i < 40) doubling["$defs"][std::to_string(i)]["allOf"] = {next, next};
    chain["$defs"][std::to_string(i)]["items"] = next;
  }
  EXPECT_TRUE(Language({.schema = doubling}).has("1"));
  EXPECT_TRUE(Language({.schema = chain}).has("[[]]"));
  EXPECT_TRUE(Language({.schema = Json{{"pattern", "^[ab]*a[ab]{30}((x{99}){99}){99}$"}}}).starts("\"ab"));
}

}  // namespace
}  // namespace gallop::reply_grammar_test
