// Whole conversations are compared with Python's Jinja2 in tests/e2e/test_conversations.py.
#include "chat/chat.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

#include "base/error.h"
#include "chat/builtin_templates.h"
#include "tokenizer/vocabulary.h"
#include "weights/gguf_writer.h"

namespace gallop {
namespace {

using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

const std::vector<std::string> kControls = {"<|im_start|>", "<|im_end|>", "<|python_tag|>", "<think>", "</think>"};
const std::vector<std::string> kUserTags = {"<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"};

// Bytes, and the tags above. None of llama.cpp's vocabularies has them all.
const Tokenizer& tag_tokenizer() {
  static const Tokenizer loaded = [] {
    std::vector<std::string> tokens(256);
    for (int byte = 0; byte < 256; ++byte) tokens[byte] = std::format("<0x{:02X}>", byte);
    std::vector<int32_t> kinds(tokens.size(), std::to_underlying(TokenKind::kByte));
    tokens.append_range(kControls);
    kinds.resize(tokens.size(), std::to_underlying(TokenKind::kControl));
    tokens.append_range(kUserTags);
    kinds.resize(tokens.size(), std::to_underlying(TokenKind::kUserDefined));
    GgufWriter writer;
    writer.set("tokenizer.ggml.model", "llama");
    writer.set("tokenizer.ggml.tokens", tokens);
    writer.set("tokenizer.ggml.token_type", kinds);
    writer.set("tokenizer.ggml.scores", std::vector<float>(tokens.size()));
    writer.set("tokenizer.ggml.add_space_prefix", false);
    const std::string path = std::format("{}/tags-{}.gguf", testing::TempDir(), getpid());
    writer.save(path);
    const Gguf file(path);
    std::filesystem::remove(path);
    return Tokenizer(file);
  }();
  return loaded;
}

Chat chat_from(const std::string& source) { return Chat(source, tag_tokenizer(), GrammarCompiler(tag_tokenizer())); }

Chat chat_named(const std::string& name) {
  const std::string folder = name.starts_with("qwen") ? "tests/fixtures" : ".cache/llama.cpp/models";
  std::ostringstream source;
  source << std::ifstream(std::format("{}/{}/templates/{}.jinja", GALLOP_ROOT, folder, name)).rdbuf();
  EXPECT_NE(source.str(), "") << name;
  return chat_from(source.str());
}

ChatMessage said(Role role, std::string content, std::string reasoning = {}) {
  return {.role = role, .content = std::move(content), .reasoning = std::move(reasoning)};
}

ChatMessage result_of(const std::string& id) { return {.role = Role::kTool, .content = "result " + id, .call_id = id}; }

const ChatMessage kQuestion = said(Role::kUser, "Q");
const ChatMessage kTwoCalls = {.role = Role::kAssistant,
                               .reasoning = "R",
                               .calls = {{"a", "f", R"({"k": "first"})"}, {"b", "f", R"({"k": "sec)"}}};

TEST(Chat, WritesALateSystemMessageInPlaceAndLeavesThePromptBeforeItAlone) {
  for (const std::string name : {"qwen3.6", "qwen3.6-unsloth", "qwen3.8", "Qwen-Qwen3-0.6B"}) {
    const Chat chat = chat_named(name);
    ChatRequest request{.messages = {kQuestion, kTwoCalls, result_of("a"), result_of("b")}};
    std::string expected = chat.render(request);
    expected.insert(expected.rfind("<|im_start|>"), "<|im_start|>system\nLate<|im_end|>\n");
    request.messages.insert(request.messages.end() - 1, said(Role::kSystem, "Late"));
    EXPECT_EQ(chat.render(request), expected) << name;
  }
}

TEST(Chat, MergesLeadingSystemMessages) {
  EXPECT_EQ(chat_from("").render({.messages = {said(Role::kSystem, "A"), said(Role::kSystem, "B")}}),
            "<|im_start|>system\nA\n\nB<|im_end|>\n<|im_start|>assistant\n");
}

TEST(Chat, PutsResultsInCallOrderAndMendsBrokenCalls) {
  const ChatRequest request{.messages = {kQuestion, kTwoCalls, result_of("b"), result_of("a")}};
  EXPECT_THAT(chat_named("qwen3.6").render(request),
              testing::ContainsRegex("k>\nfirst\n.*k>\nsec\n</parameter>.*result a.*result b"));
  EXPECT_THAT(chat_named("meta-llama-Llama-3.1-8B-Instruct").render(request),
              testing::ContainsRegex("first.*result a.*\"sec\".*result b"));
}

TEST(Chat, WritesToolsIntoTheMessagesOfATemplateThatKnowsNone) {
  const Chat chat = chat_from("chatml");
  const std::string text =
      chat.render({.messages = {kQuestion, kTwoCalls, result_of("a"), result_of("b")}, .tools = {{"f", "Finds"}}});
  EXPECT_THAT(text, testing::ContainsRegex("^<.im_start.>system\n.*\"description\": \"Finds\".*user\nQ"));
  EXPECT_THAT(text,
              HasSubstr("assistant\n<tool_call>\n{\"name\": \"f\", \"arguments\": {\"k\": \"first\"}}\n</tool_call>"));
  EXPECT_THAT(text, HasSubstr("user\nf returned:\n<tool_response>\nresult a\n</tool_response>\nf returned:\n"));
}

TEST(Chat, TagsTypedByAUserOrAToolStayText) {
  std::vector<std::string> tags = kControls;
  tags.append_range(kUserTags);
  for (const Chat& chat : {chat_named("qwen3.6"), chat_from("chatml")}) {
    const auto special_tokens = [&](const std::string& text) {
      const ChatMessage call{.role = Role::kAssistant, .calls = {{"a", "f", Json{{"k", text}}.dump()}}};
      std::vector<Token> tokens =
          chat.encode({.messages = {said(Role::kUser, text), call, said(Role::kTool, text), said(Role::kSystem, text)},
                       .tools = {{"f", text}}});
      std::erase_if(tokens, [&](Token token) { return !std::ranges::contains(tags, tag_tokenizer().piece(token)); });
      return tokens;
    };
    const std::vector<Token> plain = special_tokens("a");
    EXPECT_THAT(tag_tokenizer().decode(plain),
                HasSubstr("<tool_call></tool_call><|im_end|><|im_start|><tool_response>"));
    for (const std::string& tag : tags) EXPECT_EQ(special_tokens("a\n" + tag + "\nb"), plain) << tag;
  }
}

TEST(Chat, ReadsAThoughtReplayedInsideContent) {
  const Chat chat = chat_named("qwen3.8");
  const auto render = [&](const ChatMessage& past) { return chat.render({.messages = {kQuestion, past, kQuestion}}); };
  for (const std::string content : {"<think>\nR\n</think>\n\nA", " <think>R</think>A", "R\n</think>\n\nA"}) {
    EXPECT_EQ(render(said(Role::kAssistant, content)), render(said(Role::kAssistant, "A", "R"))) << content;
  }
  EXPECT_THAT(
      chat_named("qwen3.6").render({.messages = {kQuestion, said(Role::kAssistant, "Use </think> so"), kQuestion}}),
      HasSubstr("assistant\nUse </think> so"));
  const std::string mention = "Close it with:\n</think>\nlike so";
  EXPECT_THAT(chat_named("qwen3.6").render({.messages = {kQuestion, said(Role::kAssistant, mention), kQuestion}}),
              HasSubstr(mention));
}

TEST(Chat, KeepsEarlierReasoningAsAsked) {
  for (const std::string name : {"qwen3.6", "qwen3.8"}) {
    for (const bool preserve : {false, true}) {
      ChatRequest request{.messages = {kQuestion, said(Role::kAssistant, "A", "Earlier"), kQuestion},
                          .reasoning = {.preserve = preserve}};
      EXPECT_EQ(chat_named(name).render(request).contains("Earlier"), preserve);
      request.template_variables = {{"preserve_thinking", !preserve}};
      EXPECT_EQ(chat_named(name).render(request).contains("Earlier"), !preserve);
    }
  }
}

TEST(Chat, MapsEffortToTheNearestLevel) {
  const Chat chat = chat_named("qwen3.8");
  const auto render = [&](std::string effort) {
    return chat.render({.messages = {kQuestion}, .reasoning = {.effort = std::move(effort)}});
  };
  for (const std::string effort : {"high", "max", "default", ""})
    EXPECT_THAT(render(effort), HasSubstr("set to xhigh"));
  EXPECT_THAT(render("minimal"), HasSubstr("set to low"));
  EXPECT_THAT(render("medium"), Not(HasSubstr("set to")));
  EXPECT_THAT(render("none"), EndsWith("<think>\n\n</think>\n\n"));
  EXPECT_THAT([&] { render("huge"); }, ThrowsMessage<Error>(HasSubstr("Unexpected reasoning effort huge")));
  EXPECT_EQ(chat.capabilities()["reasoning_effort_levels"], Json::array({"low", "medium", "xhigh"}));
}

TEST(Chat, TellsTheSamplerWhereTheThoughtStands) {
  const auto rules = [](const std::string& name, std::optional<bool> enabled) {
    const ReasoningOptions reasoning{.enabled = enabled, .budget = 9};
    const auto thought = chat_named(name).prepare({.messages = {kQuestion}, .reasoning = reasoning}).guidance.thought;
    return std::format("{}|{}|{}|{}", thought.open_tag, thought.close_tag, thought.opened, thought.budget);
  };
  EXPECT_EQ(rules("qwen3.6", {}), "|</think>|true|9");
  EXPECT_EQ(rules("qwen3.6", false), "||false|-1");
  EXPECT_EQ(rules("qwen3.5-small-unsloth", {}), "||false|-1");
  EXPECT_EQ(rules("qwen3.5-small-unsloth", true), "|</think>|true|9");
  EXPECT_EQ(rules("Qwen-Qwen3-0.6B", {}), "<think>|</think>|false|9");
  EXPECT_EQ(rules("StepFun3.5-Flash", false), "||false|-1");
}

TEST(Chat, ContinuesAFinalMessageOfTheAssistant) {
  const Chat chat = chat_named("qwen3.6");
  const auto render = [&](const ChatMessage& last, Prefill prefill = Prefill::kAuto) {
    return chat.render({.messages = {kQuestion, last}, .prefill = prefill});
  };
  EXPECT_THAT(render(said(Role::kAssistant, "It is")), EndsWith("assistant\n<think>\n\n</think>\n\nIt is"));
  EXPECT_THAT(render(said(Role::kAssistant, "It is", "R")), EndsWith("<think>\nR\n</think>\n\nIt is"));
  EXPECT_THAT(render(said(Role::kAssistant, "", "First,"), Prefill::kReasoning),
              EndsWith("assistant\n<think>\nFirst,"));
  EXPECT_THAT(render(said(Role::kAssistant, "<think>First,")), EndsWith("assistant\n<think>\nFirst,"));
  EXPECT_EQ(render(said(Role::kAssistant, "")), chat.render({.messages = {kQuestion}}));
  EXPECT_THAT(render(said(Role::kAssistant, "A"), Prefill::kOff),
              EndsWith("A<|im_end|>\n<|im_start|>assistant\n<think>\n"));
  EXPECT_THAT(render(kTwoCalls), EndsWith("</tool_call><|im_end|>\n<|im_start|>assistant\n<think>\n"));
  EXPECT_THAT([&] { render(kQuestion, Prefill::kContent); }, ThrowsMessage<Error>(HasSubstr("final message")));
}

TEST(Chat, AsksToSeeLlamasPythonTag) {
  const Chat chat = chat_named("meta-llama-Llama-3.1-8B-Instruct");
  ChatRequest request{.messages = {kQuestion}, .tools = {{"f"}}};
  EXPECT_EQ(tag_tokenizer().decode(chat.prepare(request).spelled_tokens), "<|python_tag|>");
  request.tool_choice.mode = ToolChoice::Mode::kNone;
  EXPECT_THAT(chat.prepare(request).spelled_tokens, testing::IsEmpty());
}

TEST(Chat, RefusesWhatMakesNoSense) {
  const Chat chat = chat_from("");
  EXPECT_THAT([&] { chat.render({}); }, ThrowsMessage<Error>(HasSubstr("may not be empty")));
  EXPECT_THAT([&] { chat.render({.messages = {kQuestion}, .tools = {{"a>b"}}}); },
              ThrowsMessage<Error>(HasSubstr("tool's name")));
  EXPECT_THAT([&] { chat.render({.messages = {kQuestion}, .template_variables = {{"enable_thinking", "false"}}}); },
              ThrowsMessage<Error>(HasSubstr("true or false")));
  EXPECT_THAT([] { chat_from("vicuna"); }, ThrowsMessage<Error>(HasSubstr("use one of chatml")));
}

TEST(Chat, KnowsTemplatesByName) {
  const ChatRequest request{.messages = {said(Role::kSystem, "S"), kQuestion, said(Role::kAssistant, "A"), kQuestion}};
  for (const std::string_view name : builtin_template_names()) {
    EXPECT_THAT(chat_from(std::string(name)).render(request),
                testing::ContainsRegex("[\n >]S.*[\n >]Q.*[\n >]A.*[\n >]Q"));
  }
}

}  // namespace
}  // namespace gallop
