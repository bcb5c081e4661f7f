#include "chat/grammar/reply_grammar.h"

#include <algorithm>
#include <format>
#include <utility>

#include "base/error.h"
#include "chat/grammar/call_rules.h"
#include "chat/grammar/json_rules.h"
#include "chat/grammar/rules.h"
#include "sampling/gbnf.h"

namespace gallop {
namespace {

using ChoiceMode = ToolChoice::Mode;

std::span<const Tool> callable_tools(const ReplyShape& shape) {
  if (shape.choice.mode == ChoiceMode::kNone) return {};
  if (shape.choice.mode == ChoiceMode::kRequired && shape.tools.empty())
    fail("tool_choice requires a call, but there are no tools");
  if (shape.choice.mode != ChoiceMode::kNamed) return shape.tools;
  const auto named = std::ranges::find(shape.tools, shape.choice.name, &Tool::name);
  if (named == shape.tools.end()) fail("tool_choice names {:?}, which is not among the tools", shape.choice.name);
  return {named, 1};
}

// Holds all that the grammar depends on.
std::string grammar_key(const ReplyShape& shape, const ThoughtRules& thought) {
  std::string key =
      std::format("reply {} {} {} {} {:?} {:?} {:?} {}", std::to_underlying(shape.format),
                  std::to_underlying(shape.choice.mode), shape.parallel_calls, thought.opened, thought.open_tag,
                  thought.close_tag, shape.gbnf, shape.schema ? shape.schema->dump() : "");
  for (const Tool& tool : shape.tools) key += std::format("\n{:?} {}", tool.name, tool.parameters.dump());
  return key;
}

class ReplyWriter {
 public:
  ReplyWriter(const ReplyShape& shape, const Tokenizer& tokenizer)
      : shape_(shape),
        must_call_(shape.choice.mode == ChoiceMode::kRequired || shape.choice.mode == ChoiceMode::kNamed),
        is_lazy_(!must_call_ && !shape.schema && shape.gbnf.empty()) {
    // First, so that an error gives the user's own line numbers.
    if (!shape.gbnf.empty()) rules_.append(from_gbnf(shape.gbnf, tokenizer));
    gap_ = rules_.add(R"([ \n]{0,4})");
  }

  std::string write(const ThoughtRules& thought) && {
    const std::string answer = rules_.add(is_lazy_ ? lazy_answer() : bound_answer());
    std::string root = answer;
    if (!thought.close_tag.empty() && thought.opened) {
      root = after_opening(thought, answer);
    } else if (!thought.close_tag.empty() && !thought.open_tag.empty()) {
      root += std::format(" | {} {} {}", gap_, ebnf::literal(thought.open_tag), after_opening(thought, answer));
    }
    return std::move(rules_).finish(root);
  }

 private:
  // Where any answer will do, so will none: the turn may end inside the thought.
  std::string after_opening(const ThoughtRules& thought, const std::string& answer) {
    return std::format("{} ({} {} {}){}", rules_.text_without({thought.close_tag}), ebnf::literal(thought.close_tag),
                       gap_, answer, is_lazy_ ? "?" : "");
  }

  bool allows_many_calls() const {
    return shape_.parallel_calls && shape_.choice.mode != ChoiceMode::kNamed && shape_.format != ToolFormat::kLlamaJson;
  }

  // Free text, until a call starts.
  std::string lazy_answer() {
    const std::string call = ebnf::tool_call(rules_, shape_.tools, shape_.format, /*may_be_bare=*/true);
    const std::string text = ebnf::text_without_calls(rules_, shape_.tools, shape_.format);
    if (shape_.format == ToolFormat::kLlamaJson) return std::format("{} | {} {}", text, call, gap_);
    if (allows_many_calls()) return std::format("{} ({} {})*", text, call, text);
    return std::format("{} ({} {})?", text, call, gap_);
  }

  std::string bound_answer() {
    std::vector<std::string> choices;
    if (!shape_.tools.empty()) {
      const std::string call = ebnf::tool_call(rules_, shape_.tools, shape_.format, /*may_be_bare=*/false);
      choices.push_back(std::format("({} {}){}", call, gap_, allows_many_calls() ? "+" : ""));
    }
    if (!must_call_ && shape_.schema) {
      choices.push_back(ebnf::JsonRules(rules_, *shape_.schema, ebnf::KeyOrder::kDeclared).value(*shape_.schema));
    } else if (!must_call_) {
      choices.emplace_back(kGbnfRoot);
    }
    return ebnf::one_of(choices);
  }

  const ReplyShape& shape_;
  bool must_call_;
  bool is_lazy_;
  ebnf::Rules rules_;
  std::string gap_;
};

}  // namespace

std::shared_ptr<const Grammar> reply_grammar(const GrammarCompiler& compiler, const ReplyShape& shape,
                                             const ThoughtRules& thought) {
  if (shape.schema && !shape.gbnf.empty()) fail("a request may have a JSON schema or a grammar, but not both");
  ReplyShape wanted = shape;
  wanted.tools = callable_tools(shape);
  if (wanted.tools.empty() && !shape.schema && shape.gbnf.empty()) return nullptr;
  return compiler.compile(grammar_key(wanted, thought),
                          [&] { return ReplyWriter(wanted, compiler.tokenizer()).write(thought); });
}

}  // namespace gallop
