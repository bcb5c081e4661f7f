#include "chat/chat.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "chat/builtin_templates.h"
#include "chat/chat_template.h"
#include "chat/grammar/reply_grammar.h"
#include "chat/prompt/prompt.h"

namespace gallop {
namespace {

void check_tool_names(std::span<const Tool> tools) {
  for (const Tool& tool : tools) {
    // These could not be read back from a call.
    const auto is_unwritable = [](unsigned char byte) {
      return byte < ' ' || std::string_view("<>\"\\").contains(byte);
    };
    if (tool.name.empty() || tool.name.size() > kMaxToolNameSize || tool.name != trim_blanks(tool.name) ||
        std::ranges::any_of(tool.name, is_unwritable)) {
      fail("a tool's name must have 1 to {} bytes, and no quote, backslash, angle bracket or line break: '{:.100}'",
           kMaxToolNameSize, tool.name);
    }
  }
}

bool binds_answer(const ChatRequest& request) { return request.response_schema || !request.grammar.empty(); }

bool offers_tools(const ChatRequest& request) {
  return !request.tools.empty() && request.tool_choice.mode != ToolChoice::Mode::kNone;
}

ThoughtRules thought_rules(const Prompt& prompt, const ThoughtTags& tags, const ChatRequest& request) {
  const ReasoningOptions& options = request.reasoning;
  options.loop_guard.validate();
  if (prompt.start == ReplyStart::kAfterThought || prompt.start == ReplyStart::kMidAnswer) return {};
  const bool opened = prompt.start != ReplyStart::kFresh;
  return {.open_tag = std::string(opened ? "" : tags.open),
          .close_tag = std::string(tags.close),
          .opened = opened,
          .budget = prompt.may_think ? options.budget : 0,
          .message = prompt.may_think ? options.budget_message : "",
          .loop_guard = options.loop_guard,
          .is_apart = options.format == ReasoningFormat::kSeparate && !request.skip_parsing};
}

}  // namespace

struct Chat::Parts {
  Parts(std::string source, const Tokenizer& tokenizer, GrammarCompiler compiler)
      : chat_template(resolve_template(std::move(source)), tokenizer),
        traits(probe_template(chat_template, tokenizer)),
        grammars(std::move(compiler)) {
    const std::string_view call_tag = traits.tool_format == ToolFormat::kLlamaJson ? kPythonTag : "";
    for (const std::string_view tag : {traits.thought.open, traits.thought.close, call_tag}) {
      const std::vector<Token> tokens = tokenizer.encode(tag);
      if (tokens.size() == 1 && tokenizer.is_control(tokens.front())) spelled_tokens.push_back(tokens.front());
    }
    // Grammars must see the same text as the parser.
    if (!spelled_tokens.empty()) grammars = GrammarCompiler(tokenizer, spelled_tokens);
  }

  ToolFormat tool_format() const { return traits.tool_format.value_or(ToolFormat::kHermesJson); }

  Prompt prompt(const ChatRequest& request) const {
    check_tool_names(request.tools);
    return write_prompt(request, chat_template, traits);
  }

  ReplySyntax syntax(const ChatRequest& request, ReplyStart start) const {
    if (request.skip_parsing) return {};
    // Llama's call is the whole reply.
    const bool may_call =
        offers_tools(request) && !(tool_format() == ToolFormat::kLlamaJson && start == ReplyStart::kMidAnswer);
    return {.thought = traits.thought,
            .start = start,
            .reasoning_format = request.reasoning.format,
            .tool_format = tool_format(),
            .tools = may_call ? read_signatures(request.tools) : Signatures(),
            .one_call = !request.parallel_calls,
            .answer_is_bound = binds_answer(request)};
  }

  ChatTemplate chat_template;
  TemplateTraits traits;
  GrammarCompiler grammars;
  std::vector<Token> spelled_tokens;
};

Chat::Chat(std::string source, const Tokenizer& tokenizer, GrammarCompiler grammars)
    : parts_(std::make_shared<Parts>(std::move(source), tokenizer, std::move(grammars))) {}

PreparedChat Chat::prepare(const ChatRequest& request) const {
  const Prompt prompt = parts_->prompt(request);
  PreparedChat prepared{.prompt = parts_->chat_template.tokenize(prompt.text, request.images),
                        .guidance = {.thought = thought_rules(prompt, parts_->traits.thought, request),
                                     .prefill = prompt.begun_answer,
                                     .prefill_must_fit = binds_answer(request)},
                        .spelled_tokens = parts_->spelled_tokens,
                        .syntax = std::make_shared<ReplySyntax>(parts_->syntax(request, prompt.start))};
  const ReplyShape shape{.tools = request.tools,
                         .format = parts_->tool_format(),
                         .choice = request.tool_choice,
                         .parallel_calls = request.parallel_calls,
                         .schema = request.response_schema,
                         .gbnf = request.grammar};
  prepared.guidance.grammar = reply_grammar(parts_->grammars, shape, prepared.guidance.thought);
  if (offers_tools(request)) {
    const bool is_xml = shape.format == ToolFormat::kQwenXml;
    prepared.guidance.thought.call_tag = is_xml ? kFunctionOpen : kCallOpen;
    // To the grammar, closing tags with a slip in them are more of a raw value. The parser mends them if the turn ends.
    if (is_xml) prepared.guidance.last_words = std::format("\n{}", kCallClose);
  }
  if (prepared.syntax->tools.empty()) {
    std::erase_if(prepared.spelled_tokens,
                  [&](Token token) { return parts_->grammars.tokenizer().piece(token) == kPythonTag; });
  }
  return prepared;
}

std::string Chat::render(const ChatRequest& request) const { return std::string(parts_->prompt(request).text.view()); }

std::vector<Token> Chat::encode(const ChatRequest& request) const {
  return parts_->chat_template.tokenize(parts_->prompt(request).text, request.images);
}

const std::string& Chat::source() const { return parts_->chat_template.source(); }

// Launchers read these to decide what to send, so tools count as supported: every template gets them.
Json Chat::capabilities() const {
  const TemplateTraits& traits = parts_->traits;
  return {{"supports_string_content", traits.string_content},
          {"supports_typed_content", traits.typed_content},
          {"supports_tools", true},
          {"supports_tool_calls", true},
          {"supports_parallel_tool_calls", traits.several_calls},
          {"supports_object_arguments", true},
          {"supports_system_role", traits.system_role},
          {"supports_preserve_reasoning", traits.can_preserve_reasoning},
          {"supports_reasoning_effort", !traits.efforts.empty()},
          {"reasoning_effort_levels", traits.efforts},
          {"reasoning_effort_rejected", traits.rejected_efforts}};
}

std::string Chat::description() const {
  static constexpr std::array kFormatNames = {"Qwen XML", "Hermes JSON", "Llama 3 JSON"};
  const TemplateTraits& traits = parts_->traits;
  return std::format("tool calls in {}, {}{}",
                     traits.tool_format ? kFormatNames[std::to_underlying(*traits.tool_format)] : "generic JSON",
                     traits.thought.open.empty() ? "no reasoning" : "reasoning in ", traits.thought.open);
}

}  // namespace gallop
