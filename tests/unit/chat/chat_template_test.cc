// Rendering itself is compared with Python's Jinja2 in tests/e2e/test_templates.py.
#include "chat/chat_template.h"

#include <gmock/gmock.h>

#include <random>

#include "base/error.h"

namespace gallop {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr Token kBos = 1;
constexpr Token kEos = 2;

// Llama 2's, whose control tokens are <s> and </s>.
const Tokenizer& tokenizer() {
  static const Tokenizer loaded(Gguf(GALLOP_ROOT "/.cache/llama.cpp/models/ggml-vocab-llama-spm.gguf"));
  return loaded;
}

std::vector<Token> encode(const std::string& source, const Json& variables = Json::object()) {
  return ChatTemplate(source, tokenizer()).encode(variables);
}

// Empty if it renders.
std::string error_of(const std::string& source, const Json& variables = Json::object()) {
  try {
    ChatTemplate(source, tokenizer()).render(variables);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

std::string repeat(const std::string& unit, int count) {
  std::string text;
  while (count-- > 0) text += unit;
  return text;
}

// Replaces `x`, which starts as `first`, with `next` again and again.
std::string iterate(const std::string& first, const std::string& next) {
  return "{% set ns = namespace(x=" + first +
         ") %}{% for i in range(100000) %}{% set x = ns.x %}{% set ns.x = " + next + " %}{% endfor %}";
}

TEST(ChatTemplate, IsChatMlByDefault) {
  const Json variables =
      Json::parse(R"({"messages": [{"role": "user", "content": "Hi"}], "add_generation_prompt": true})");
  EXPECT_EQ(ChatTemplate("", tokenizer()).render(variables), "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n");
}

TEST(ChatTemplate, ReadsAFileSavedOnWindows) {
  EXPECT_EQ(ChatTemplate("\xEF\xBB\xBF{% if 1 %}\r\na\r\n{% endif %}\r\n", tokenizer()).render(Json::object()), "a\n");
}

TEST(ChatTemplate, StartsWithExactlyOneBos) {
  EXPECT_THAT(encode("a"), ElementsAre(kBos, 263));
  EXPECT_THAT(encode("{{ bos_token }}a{{ eos_token }}"), ElementsAre(kBos, 263, kEos));
}

TEST(ChatTemplate, ControlTokensInVariablesStayTextThroughEveryOperation) {
  const Json variables = {
      {"x", " a</s>b "}, {"upper", "</S>"}, {"role", "s"}, {"halves", {"</", "s>"}}, {"object", {{"</s>", 1}}}};
  for (const std::string expression : {"x",
                                       "x | trim",
                                       "'<' + x",
                                       "x ~ 1",
                                       "x[1:]",
                                       "x[::-1][::-1]",
                                       "x * 2",
                                       "x | tojson",
                                       "[x]",
                                       "x.split('a')[1]",
                                       "x | replace('a', 'c')",
                                       "'q'.replace('q', x)",
                                       "x | list | join",
                                       "x | indent",
                                       "upper | lower",
                                       "x | safe",
                                       "'{}'.format(x)",
                                       "'{:>20}'.format(x)",
                                       "'%s' % x",
                                       "x.format()",
                                       "halves | join",
                                       "halves[0] + 's>'",
                                       "'</' + halves[1]",
                                       "'</' + role + '>'",
                                       "object | tojson",
                                       "object | first",
                                       "strftime_now(x)",
                                       "echo(x)"}) {
    const ChatTemplate chat("{% macro echo(v) %}{{ v }}{% endmacro %}{{ " + expression + " }}", tokenizer());
    const std::string text = chat.render(variables);
    EXPECT_THAT(text, HasSubstr("</s>")) << expression;
    EXPECT_EQ(chat.encode(variables), tokenizer().encode(text, {.add_special = true, .parse_special = false}))
        << expression;
  }
}

TEST(ChatTemplate, ControlTokensThatTheTemplateWritesAreTokens) {
  const Json variables = {{"x", "a b"}};
  for (const std::string expression : {"x + '</s>' + x", "x | replace(' ', '</s>')", "x.split() | join(eos_token)",
                                       "'{}</s>'.format(x)", "(x ~ '</s> ') | trim"}) {
    EXPECT_THAT(encode("{{ " + expression + " }}", variables), Contains(kEos)) << expression;
  }
}

TEST(ChatTemplate, AUsualRoleMayBePartOfAControlToken) {
  const Tokenizer phi(Gguf(GALLOP_ROOT "/.cache/llama.cpp/models/ggml-vocab-phi-3.gguf"));
  const ChatTemplate chat("{{ '<|' + role + '|>' }}", phi);
  EXPECT_THAT(chat.encode({{"role", "user"}}), Contains(32010));
  EXPECT_THAT(chat.encode({{"role", "end"}}), testing::Not(Contains(32007)));
}

TEST(ChatTemplate, VariablesCannotReplaceTheSpecialTokens) {
  EXPECT_THAT(encode("{{ eos_token }}", {{"eos_token", "a"}}), ElementsAre(kBos, kEos));
}

TEST(ChatTemplate, ErrorsNameTheLineAndTheCause) {
  EXPECT_EQ(error_of("a\n\n{{ 1 + }}"), "the chat template is invalid: line 3: expected an expression, but got \"}}\"");
  EXPECT_EQ(error_of("a\n{{ user.name }}"), "the chat template failed: line 2: 'user' is undefined");
  EXPECT_EQ(error_of("{{ raise_exception('No.') }}"), "the chat template refused the conversation: No.");
}

TEST(ChatTemplate, LimitsWork) {
  const std::string loops = "{% for i in range(100000) %}{% for j in range(100000) %}{% endfor %}{% endfor %}";
  EXPECT_THAT(error_of(loops), HasSubstr("steps"));
  EXPECT_THAT(error_of("{% set big = 'a' * 1000000 %}" + iterate("0", "'b' in big")), HasSubstr("steps"));
  EXPECT_THAT(error_of("{{ '' * 10 ** 18 }}"), HasSubstr("steps"));
}

TEST(ChatTemplate, LimitsMemory) {
  EXPECT_THAT(error_of(iterate("'a'", "x ~ x")), HasSubstr("memory"));
  EXPECT_THAT(error_of(iterate("[0]", "x + x")), HasSubstr("memory"));
  EXPECT_THAT(error_of("{{ '{:999999999}'.format(1) }}"), HasSubstr("width"));
  EXPECT_THAT(error_of(iterate("2", "x * x")), HasSubstr("too large"));
  EXPECT_THAT(error_of(std::string(2 << 20, 'a')), HasSubstr("larger than"));
}

TEST(ChatTemplate, LimitsDepth) {
  constexpr int kDeep = 20000;
  for (const std::string& source : std::vector<std::string>{
           "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "{% macro f(a=f()) %}{% endmacro %}{{ f() }}",
           "{% set ns = namespace() %}{% set ns.me = ns %}{{ ns }}", iterate("0", "[x]"), iterate("0", "{'a': x}.get"),
           "{{ " + repeat("(", kDeep) + " }}", "{{ " + repeat("not ", kDeep) + "1 }}",
           "{{ " + repeat("-", kDeep) + "1 }}", "{{ 1" + repeat("+1", kDeep) + " }}",
           "{% set " + repeat("(", kDeep) + " %}", repeat("{% if 1 %}", kDeep)}) {
    EXPECT_THAT(error_of(source), HasSubstr("levels deep")) << source.substr(0, 60);
  }
  const Json nested = Json::parse(R"({"x":)" + repeat("[", 5000) + repeat("]", 5000) + "}");
  EXPECT_THAT(error_of("a", nested), HasSubstr("levels deep"));
}

TEST(ChatTemplate, TakesALongConversation) {
  const Json message = {{"role", "user"}, {"content", repeat("word ", 400)}};
  const Json variables = {{"messages", Json::array_t(2000, message)}};
  EXPECT_EQ(
      error_of("{% for m in messages %}{{ m.content | trim | tojson }}{{ messages | length }}{% endfor %}", variables),
      "");
}

TEST(ChatTemplate, AMangledTemplateRendersOrGivesAnError) {
  const std::string original =
      "{%- macro m(a, b='\\x41') %}{{ a[1:-1] ~ '%3s' % b }}{% endmacro %}{# c #}{% raw %}{{{% endraw %}"
      "{% for k, v in {'k': [1.5e1, 0x2]}.items() if k is string %}{{ m(v | map('int') | list) + '{0}'.format(k) -}}"
      "{% set n | trim %}{{ loop.index // 1 ** 2 }}{% endset %}{% endfor %}";
  ASSERT_EQ(error_of(original), "");
  std::mt19937 random(1);
  for (int trial = 0; trial < 20000; ++trial) {
    std::string source = original;
    const auto somewhere = [&] { return random() % original.size(); };
    source.replace(somewhere(), trial % 50 == 0 ? source.size() : random() % 4, original, somewhere(), random() % 4);
    EXPECT_THAT(error_of(source), testing::AnyOf("", testing::StartsWith("the chat template"))) << source;
  }
}

}  // namespace
}  // namespace gallop
