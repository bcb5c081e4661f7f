// Round trips through the real templates are in tests/e2e/test_conversations.py.
#include <gmock/gmock.h>

#include "chat/reply_laws.h"
#include "chat/tools/arguments.h"

namespace gallop {
namespace {

ReplySyntax syntax_of(ToolFormat format, ReplyStart start = ReplyStart::kFresh) {
  return {.thought = {"<think>", "</think>"}, .start = start, .tool_format = format, .tools = sample_signatures()};
}

const ReplySyntax kXml = syntax_of(ToolFormat::kQwenXml);
const ReplySyntax kXmlThinking = syntax_of(ToolFormat::kQwenXml, ReplyStart::kThought);
const ReplySyntax kHermes = syntax_of(ToolFormat::kHermesJson);
const ReplySyntax kLlama = {.tool_format = ToolFormat::kLlamaJson, .tools = sample_signatures()};

ReplyParser parser_for(const ReplySyntax& syntax) { return ReplyParser(std::make_shared<ReplySyntax>(syntax)); }

// As "(reasoning)content[name arguments]", with "!" after a reply whose call broke off.
std::string parsed(const ReplySyntax& syntax, std::string_view text, ReplyEnd end = ReplyEnd::kEndOfTurn) {
  EXPECT_EQ(broken_law(std::make_shared<ReplySyntax>(syntax), text, end, std::minstd_rand(1)), "") << text;
  ReplyParser parser = parser_for(syntax);
  parser.feed(text);
  parser.finish(end);
  const ChatMessage& message = parser.message();
  std::string summary = (message.reasoning.empty() ? "" : "(" + message.reasoning + ")") + message.content;
  for (const ToolCall& call : message.calls) summary += "[" + call.name + " " + call.arguments + "]";
  return summary + (parser.outcome() == ReplyOutcome::kBrokenCall ? "!" : "");
}

std::string xml_call(const std::string& key, const std::string& value) {
  return "<tool_call>\n<function=f>\n<parameter=" + key + ">\n" + value + "\n</parameter>\n</function>\n</tool_call>";
}

Json xml_value(const std::string& key, const std::string& value) {
  const std::string summary = parsed(kXml, xml_call(key, value));
  return Json::parse(summary.substr(3, summary.size() - 4)).at(key);
}

const std::string kCall = xml_call("n", "1");

TEST(ReplyParser, SplitsThoughtTextAndCalls) {
  EXPECT_EQ(parsed(kXmlThinking, "Hm.\n\nSo.\n</think>\n\nI will.\n\n" + kCall + "\n" + xml_call("s", "x") + "\n"),
            "(Hm.\n\nSo.)I will.[f {\"n\":1}][f {\"s\":\"x\"}]");
  EXPECT_EQ(parsed(kXml, "\n<think>\nHm.\n</think>\n\n    indented\n"), "(Hm.)    indented\n");
  EXPECT_EQ(parsed(kXml, " \n plain <b> \n"), " \n plain <b> \n");
  EXPECT_EQ(parsed(kXml, "A\n" + kCall + "\nB"), "A\nB[f {\"n\":1}]");
  EXPECT_EQ(parsed(kXmlThinking, "unfinished </thi", ReplyEnd::kCutShort), "(unfinished </thi)");
}

TEST(ReplyParser, NoThoughtTagLeaksIntoProse) {
  EXPECT_EQ(parsed(kXmlThinking, "<think>\nHm.</think>\n\n</think>\n\nYes"), "(Hm.)Yes");
  EXPECT_EQ(parsed(syntax_of(ToolFormat::kQwenXml, ReplyStart::kAfterThought), "<think>Hm</think>Yes"), "(Hm)Yes");
}

TEST(ReplyParser, DropsTheTagOfAModelThatThinksOnAfterAForcedEnding) {
  const auto content = [](const std::string& answer) {
    ReplyParser parser = parser_for(kXmlThinking);
    for (const char byte : "Hm\n</think>" + answer) parser.feed({&byte, 1}, /*thought_was_forced_shut=*/true);
    parser.finish(ReplyEnd::kEndOfTurn);
    return parser.message().content;
  };
  EXPECT_EQ(content("\n\nBut wait.\n</think>\n\nYes"), "But wait.\nYes");
  EXPECT_EQ(content("But wait.</think>\n\nYes"), "But wait.\n\nYes");
  EXPECT_EQ(content("But wait.</think>"), "But wait.");
  EXPECT_EQ(content("But wait.</think>\n\n" + kCall), "But wait.");
  EXPECT_EQ(content("```\n<p>\n</think>\n```\n</think>\nYes"), "```\n<p>\n</think>\n```\nYes");
  for (const char* kept : {"Use `</think>` here.", "<write>\n</think>\n</write>"}) EXPECT_EQ(content(kept), kept);
}

TEST(ReplyParser, TagsThatAreMentionedStayText) {
  for (const std::string text : {"Use `</think>` or <think>.", "```\n<think>\n</think>\n```",
                                 "<write>\n</think>\n</write>", "So <tool_call> is a tag", "Write <function=f> first",
                                 "<function=other>\n</function>", "It ends in </tool_call>", "It is <tool_call>"}) {
    EXPECT_EQ(parsed(kXml, text), text);
  }
}

TEST(ReplyParser, AClosingTagIsTextUnlessTheThoughtWasCut) {
  const std::string text = "The tag is </think>\nok";
  EXPECT_EQ(parsed(kXmlThinking, "Hm\n</think>\n\n" + text), "(Hm)" + text);
  EXPECT_EQ(parsed(kXmlThinking, "Hm</think>\n\n" + text), "(Hm)" + text);
  EXPECT_EQ(parsed(kXml, text), text);
}

TEST(ReplyParser, KeepsOneCallIfAsked) {
  ReplySyntax syntax = kXmlThinking;
  syntax.one_call = true;
  EXPECT_EQ(parsed(syntax, kCall + "\n" + xml_call("n", "2")), "[f {\"n\":1}]");
  EXPECT_EQ(parsed(syntax, "</think><function=g>\n</function>\n<function=f>\n</function>"), "[g {}]");
}

TEST(ReplyParser, ABoundAnswerHoldsCallsOnlyIfItStartsWithOne) {
  ReplySyntax syntax = kXml;
  syntax.answer_is_bound = true;
  for (const std::string text : {R"({"a":"<tool_call><function=zz></function>"})", "<<function=g>\n</function>"}) {
    EXPECT_EQ(parsed(syntax, text), text);
  }
  EXPECT_EQ(parsed(syntax, "\n" + kCall + "\n" + kCall), "[f {\"n\":1}][f {\"n\":1}]");
}

TEST(ReplyParser, WithoutToolsNothingIsACall) {
  const std::string text = "<read_file>\n<path>a</path>\n</read_file>\n" + kCall + "\n";
  EXPECT_EQ(parsed({.thought = kXml.thought, .start = ReplyStart::kThought}, "Hm</think>\n\n" + text), "(Hm)" + text);
  EXPECT_EQ(parsed({}, "<think>a</think>" + text), "<think>a</think>" + text);
}

TEST(ReplyParser, PutsTheThoughtWhereTheFormatSays) {
  ReplySyntax syntax = kXmlThinking;
  syntax.reasoning_format = ReasoningFormat::kInContent;
  EXPECT_EQ(parsed(syntax, "Hm\n</think>\n\nYes"), "<think>\nHm\n</think>\n\nYes");
  EXPECT_EQ(parsed(syntax, "Hm", ReplyEnd::kCutShort), "<think>\nHm");
  syntax.reasoning_format = ReasoningFormat::kBoth;
  EXPECT_EQ(parsed(syntax, "Hm\n</think>\n\n" + kCall), "(Hm)<think>\nHm\n</think>\n\n[f {\"n\":1}]");
}

TEST(ReplyParser, AContinuationKeepsItsFirstSpace) {
  EXPECT_EQ(parsed(syntax_of(ToolFormat::kQwenXml, ReplyStart::kMidThought), " on\n</think>\n\nYes"), "( on)Yes");
  EXPECT_EQ(parsed(syntax_of(ToolFormat::kQwenXml, ReplyStart::kMidAnswer), "\n more"), "\n more");
}

TEST(ReplyParser, ACallInsideTheThoughtCountsOnlyIfNothingElseFollows) {
  EXPECT_EQ(parsed(kXmlThinking, "Hm\n" + kCall), "(Hm)[f {\"n\":1}]");
  EXPECT_EQ(parsed(kXmlThinking, kCall + "\n" + kCall + "\n</think>\n\n"), "[f {\"n\":1}][f {\"n\":1}]");
  const std::string drafts = xml_call("n", "0") + "\nNo:\n" + kCall + "\nGood.";
  EXPECT_EQ(parsed(kXmlThinking, drafts + "</think>"), "(" + drafts + ")[f {\"n\":1}]");

  EXPECT_EQ(parsed(kXmlThinking, kCall + "\n</think>\n\nNo need."), "(" + kCall + ")No need.");
  EXPECT_EQ(parsed(kXmlThinking, kCall + "</think>" + xml_call("n", "2")), "(" + kCall + ")[f {\"n\":2}]");
  EXPECT_EQ(parsed(kXmlThinking, kCall, ReplyEnd::kCutShort), "(" + kCall + ")");
  for (const std::string& thought : std::vector<std::string>{"Say <tool_call><function=g></function></tool_call>",
                                                             "<function=other>\n</function>", kCall.substr(0, 40)}) {
    EXPECT_EQ(parsed(kXmlThinking, thought), "(" + thought + ")");
  }
}

TEST(XmlCall, TypesValuesByTheSchema) {
  EXPECT_EQ(xml_value("s", "123"), "123");
  EXPECT_EQ(xml_value("s", "\"quoted\""), "\"quoted\"");
  EXPECT_EQ(xml_value("n", " -12 "), -12);
  EXPECT_EQ(xml_value("n", "12 apples"), "12 apples");
  EXPECT_EQ(xml_value("n", ""), "");
  EXPECT_EQ(xml_value("b", "True"), true);
  EXPECT_EQ(xml_value("b", "Truth"), "Truth");
  EXPECT_EQ(xml_value("a", "[1, None,\n \"a\nb\"]"), Json::array({1, nullptr, "a\nb"}));
  EXPECT_EQ(xml_value("o", "{'a': 1}"), "{'a': 1}");
  EXPECT_EQ(xml_value("maybe", "None"), nullptr);
  EXPECT_EQ(xml_value("maybe", "12"), "12");
  EXPECT_EQ(xml_value("either", "12"), 12);
  EXPECT_EQ(xml_value("either", "1.2"), "1.2");
  EXPECT_EQ(xml_value("undeclared", "{}"), Json::object());
  const std::string spoilt = "[\"" + std::string(300, 'x') + "\", oops]";
  EXPECT_EQ(xml_value("a", spoilt), spoilt);
}

TEST(XmlCall, AValueKeepsItsWhiteSpaceAndTags) {
  for (const std::string value : {"", "\n", "\n  a\t\r\n\n", "a</parameter>\n</function>b", "a\n</parameter>\nb",
                                  "\n</parameter>", "</function>\n</tool_call>", "<parameter=n>\n1", "</think>\n<<",
                                  "<tool_call>\n<function=g>\n</function>\n</tool_call>", "\\n \"é\" \x01"}) {
    EXPECT_EQ(xml_value("s", value), value);
  }
}

TEST(XmlCall, ForgivesMissingFraming) {
  for (const std::string text : {"<function=f>\n<parameter=n>\n1\n</parameter>\n</function>\n</tool_call>",
                                 "<tool_call><function=f><parameter=n>1</parameter></function></tool_call>",
                                 "<tool_call>\n<function=f>\n<parameter=n>\n1\n</parameter>\n</function>",
                                 "<tool_call>\n<function=f>\n<parameter=n>\n1\n</parameter>\n</tool_call>",
                                 "<tool_call>\n<function=f>\n<parameter=n>\n1\n</function>\n</tool_call>\n",
                                 "<tool_call>\n<function=f>\n<parameter=n>\n1</parameter>\n</function>\n</tool_call>",
                                 "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"n\":1}}\n</tool_call>"}) {
    EXPECT_EQ(parsed(kXml, text), "[f {\"n\":1}]") << text;
  }
  EXPECT_EQ(parsed(kXml, "<tool_call>\n<function=other>\n</function>\n</tool_call>"), "[other {}]");
}

TEST(Signatures, FollowReferencesAndAlternatives) {
  const Tool tool{.name = "t", .parameters = Json::parse(R"({"$ref": "#/$defs/root", "$defs": {
      "root": {"additionalProperties": {"type": "boolean"}, "properties": {
        "id": {"$ref": "#/$defs/id"}, "mode": {"oneOf": [{"const": "auto"}, {"enum": [1, null]}]},
        "both": {"allOf": [{"type": ["string", "array"]}, {"$ref": "#/$defs/id"}]},
        "cycle": {"$ref": "#/$defs/cycle"}, "lost": {"$ref": "#/nowhere"}, "odd": {"type": 5}}},
      "id": {"type": "string"}, "cycle": {"anyOf": [{"$ref": "#/$defs/cycle"}, {"type": "integer"}]}}})")};
  const Signature signature = read_signatures({&tool, 1}).at("t");
  EXPECT_EQ(signature.parameter("id").types, kJsonString);
  EXPECT_EQ(signature.parameter("mode").types, kJsonString | kJsonNumber | kJsonNull);
  EXPECT_EQ(signature.parameter("both").types, kJsonString);
  EXPECT_TRUE(signature.parameter("cycle").types & kJsonInteger);
  EXPECT_EQ(signature.parameter("lost").types & signature.parameter("odd").types, kJsonAny);
  EXPECT_EQ(signature.parameter("other").types, kJsonBoolean);
}

TEST(Signatures, KeepAStringWhereverTheGrammarAsksForOne) {
  for (const char* schema :
       {R"({"properties": {"a": {"$ref": "#/$defs/A%20B"}}, "$defs": {"A B": {"type": "string"}}})",
        R"({"patternProperties": {"^a": {"type": "string"}}})", R"({"properties": {"a": {"maxLength": 5}}})",
        R"({"properties": {"a": {"enum": ["123", 5]}}})"}) {
    const Tool tool{.name = "f", .parameters = Json::parse(schema)};
    EXPECT_EQ(parsed({.tool_format = ToolFormat::kQwenXml, .tools = read_signatures({&tool, 1})}, xml_call("a", "123")),
              R"([f {"a":"123"}])")
        << schema;
  }
}

TEST(JsonCall, TakesTheShapesThatModelsWrite) {
  for (const std::string body :
       {R"({"name": "f", "arguments": {"n":1}})", R"({"arguments": {"n":1}, "name": "f"})",
        R"({"id": 7, "name": "f", "parameters": {"n":1}, "x": []})", R"({"name": "f", "arguments": "{\"n\": 1}"})",
        R"([{"name": "f", "arguments": {"n":1}}])", R"({"name": "f", "arguments": {"n":1}}})",
        R"({"name": "f", "arguments": {"n":1})"}) {
    EXPECT_EQ(parsed(kHermes, "So:\n<tool_call>\n" + body + "\n</tool_call>"), "So:[f {\"n\":1}]") << body;
  }
  EXPECT_EQ(parsed(kHermes, R"(<tool_call>[{"name": "g"}, {"name": "h"}]</tool_call>)"), "[g {}][h {}]");
  EXPECT_EQ(parsed(kHermes, "<tool_call>{\"name\":\"f\",\"arguments\":{\"s\":\"</tool_call>\n\\d\\'\\ud800\"}}"),
            R"([f {"s":"</tool_call>\n\\d'\ufffd"}])");
}

TEST(JsonCall, DamageBreaksOnlyItsOwnCall) {
  EXPECT_EQ(
      parsed(kHermes, R"(<tool_call>{"name": "f", "arguments": {"n": oops}}</tool_call><tool_call>{"name": "g"})"),
      R"([f {"n": ][g {}]!)");
  EXPECT_EQ(parsed(kHermes, "<tool_call>{oops}</tool_call>"), "<tool_call>{oops}</tool_call>");
}

TEST(LlamaCall, IsTheWholeReplyAndNamesADeclaredTool) {
  EXPECT_EQ(parsed(kLlama, R"({"name": "f", "parameters": {"n": 1}})"), R"([f {"n": 1}])");
  EXPECT_EQ(parsed(kLlama, R"(<|python_tag|>{"type": "function", "name": "f", "parameters": {}}; {"name": "g"})"),
            "[f {}][g {}]");
  EXPECT_EQ(parsed(kLlama, R"(<|python_tag|>f.call(s="say "a", b", maybe=""))"),
            R"([f {"s":"say \"a\", b","maybe":""}])");
  EXPECT_EQ(parsed(kLlama, "<|python_tag|>print(1)"), "print(1)");
  for (const std::string text : {R"({"name": "Ann", "parameters": {}})", R"({"name": "f", "age": 3})", " {a}", "<b>",
                                 R"(Try {"name": "f", "parameters": {}})", R"(f.call(s="x"))", "\n"}) {
    EXPECT_EQ(parsed(kLlama, text), text);
  }
}

TEST(ReplyParser, StreamsArgumentsAsTheyAreWritten) {
  const std::string list = "[\"" + std::string(200, 'x');
  for (const auto& [syntax, start, sent] : std::vector<std::tuple<ReplySyntax, std::string, std::string>>{
           {kXml, "<tool_call>\n<function=f>\n<parameter=s>\n<p>", "{\"s\":\"<p>"},
           {kXml, "<tool_call>\n<function=f>\n<parameter=maybe>\nNow", "{\"maybe\":\"Now"},
           {kXml, "<tool_call>\n<function=f>\n<parameter=a>\n" + list, "{\"a\":" + list},
           {kHermes, R"(<tool_call>{"name": "f", "arguments": {"s": "a)", R"({"s": "a)"},
           {kLlama, R"({"name": "f", "parameters": {"s": "a)", R"({"s": "a)"}}) {
    using enum ReplyEvent::Kind;
    ReplyParser parser = parser_for(syntax);
    EXPECT_THAT(parser.feed(start), testing::ElementsAre(ReplyEvent(kCallStart, "f"), ReplyEvent(kArguments, sent)));
    EXPECT_THAT(parser.feed("\xC3"), testing::IsEmpty());
    EXPECT_THAT(parser.feed("\xA9"), testing::ElementsAre(ReplyEvent(kArguments, "é")));
  }
}

TEST(ReplyParser, ACallCutShortIsNeverClosedAndLeaksNoTag) {
  const std::string json = R"(<tool_call>{"name": "f", "arguments": {"o": {"n": 1}}}</tool_call>)";
  for (const auto& [text, end] : {std::pair(kCall, kCall.find("\n</tool_call>")), std::pair(json, json.rfind('}'))}) {
    for (size_t size = kCallOpen.size(); size <= text.size(); ++size) {
      const std::string summary = parsed(kXml, text.substr(0, size), ReplyEnd::kCutShort);
      EXPECT_EQ(summary.ends_with('!'), size < end) << summary;
      EXPECT_FALSE(summary.contains('<')) << summary;
    }
  }
  EXPECT_EQ(parsed(kXml, "<tool_call>\n<function=f>\n<parameter=s>\nhalf"), "[f {\"s\":\"half]!");
}

TEST(ReplyParser, ReplacesStrayBytesAndDropsHalfACharacter) {
  EXPECT_EQ(parsed({}, "a\xFF\xE2\x82z\xE2\x82"), "a\uFFFD\uFFFD\uFFFDz");
}

TEST(ReplyParser, AnyCuttingOfAnyOutputGivesTheSameReply) {
  const std::vector<std::string> parts = {
      "<think>",
      "</think>",
      "<tool_call>",
      "</tool_call>",
      "<function=",
      "<function=f>\n",
      "</function>",
      "<parameter=a>\n",
      "<parameter=either>",
      "\n</parameter>\n",
      "<|python_tag|>",
      "f.call(s=\"",
      "\")",
      "\n",
      " ",
      "<",
      ">",
      "{",
      "}",
      "[",
      "]",
      "\"",
      ":",
      ",",
      "\\",
      "\\ud83d",
      "-1.5e3",
      "True",
      "```",
      "é",
      "\xF0\x9F",
      "\x98\x80",
      "word",
      std::string(130, '['),
      "{\"name\": \"f\", ",
      "\"arguments\": {",
      kCall,
      xml_call("o", R"({"k": [null, "é"]})"),
      R"(<tool_call>{"name": "g", "arguments": {"k": [1, {"s": "\u00e9"}]}}</tool_call>)",
      R"({"name": "f", "parameters": {"n": 1}})"};
  std::minstd_rand random(1);
  for (int trial = 0; trial < 20'000; ++trial) {
    std::string text;
    for (size_t count = random() % 10; count > 0; --count) text += parts[random() % parts.size()];
    for (size_t count = random() % 3; count > 0; --count) {
      const size_t place = random() % (text.size() + 1);
      const size_t size = random() % 4;
      text.replace(place, size,
                   trial % 2 ? parts[random() % parts.size()] : std::string(1, static_cast<char>(random())));
    }
    const auto syntax = numbered_syntax(random());
    const auto end = static_cast<ReplyEnd>(random() % 2);
    ASSERT_EQ(broken_law(syntax, text, end, random), "") << "trial " << trial << ": " << text;
  }
}

TEST(PastArguments, AreEmptyPastTheLimitsOfJson) {
  std::string text = "{";
  for (int i = 0; i < 20'000; ++i) text += "\"" + std::to_string(i) + "\":1,";
  EXPECT_TRUE(parse_arguments(text).empty());
}

TEST(PastArguments, AreAlwaysAnObject) {
  for (const auto& [text, expected] :
       std::vector<std::pair<std::string, std::string>>{{R"({"b": 1, "a": null})", R"({"b":1,"a":null})"},
                                                        {R"({"a": 1, "b": ["x", "y)", R"({"a":1,"b":["x","y"]})"},
                                                        {R"({"a": 1, "b)", R"({"a":1})"},
                                                        {R"({"a": True} and more)", R"({"a":true})"},
                                                        {R"("{\"a\": 1}")", R"({"a":1})"},
                                                        {"", "{}"},
                                                        {"[1]", "{}"},
                                                        {"{'a': 1}", "{}"}}) {
    EXPECT_EQ(parse_arguments(text).dump(), expected) << text;
  }
}

}  // namespace
}  // namespace gallop
