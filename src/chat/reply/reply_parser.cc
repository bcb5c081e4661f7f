#include "chat/reply/reply_parser.h"

#include <format>
#include <optional>
#include <utility>

#include "chat/reply/llama_scanner.h"
#include "chat/reply/reply_syntax.h"
#include "chat/reply/stray_tag_filter.h"
#include "chat/reply/tagged_scanner.h"
#include "chat/reply/thought_reader.h"
#include "tokenizer/unicode.h"

namespace gallop {
namespace {

std::unique_ptr<CallScanner> make_scanner(const ReplySyntax& syntax, EventQueue& out) {
  if (syntax.tools.empty()) return nullptr;
  if (syntax.tool_format == ToolFormat::kLlamaJson) return std::make_unique<LlamaScanner>(syntax.tools, out);
  return std::make_unique<TaggedScanner>(syntax, /*in_thought=*/false, out);
}

}  // namespace

// Every stage reads one byte at a time and keeps no trace of where a piece ended, which is why cuts do not matter:
//
//   bytes -> whole characters -> thought or answer? -> ThoughtReader, or a CallScanner -> the reasoning format
class ReplyParser::Machine {
 public:
  explicit Machine(std::shared_ptr<const ReplySyntax> syntax)
      : syntax_(std::move(syntax)),
        tags_(syntax_->thought),
        scanner_(make_scanner(*syntax_, answer_)),
        may_stop_scanning_(syntax_->answer_is_bound) {
    if (tags_.close.empty() || syntax_->start == ReplyStart::kMidAnswer) stage_ = Stage::kAnswer;
    if (syntax_->start == ReplyStart::kThought || syntax_->start == ReplyStart::kMidThought) open_thought();
    after_thought_ = syntax_->start == ReplyStart::kAfterThought;
    shows_open_tag_ = syntax_->start == ReplyStart::kMidThought;
  }

  std::vector<ReplyEvent> feed(std::string_view bytes, bool thought_was_forced_shut) {
    thought_was_forced_shut_ |= thought_was_forced_shut;
    for (const char byte : characters_.feed(bytes)) read(byte);
    return publish();
  }

  std::vector<ReplyEvent> finish(ReplyEnd end) {
    if (stage_ == Stage::kThought) {
      thought_->feed(std::exchange(tag_, {}));
      thought_->close(end);
    } else if (stage_ == Stage::kBeforeAnswer && (!after_thought_ || !tag_.empty())) {
      begin_answer();
    }
    if (scanner_) scanner_->finish(end);
    take_answer();
    add_answer(Kind::kContent, strays_.finish());
    if (thought_ && end == ReplyEnd::kEndOfTurn && outcome() != ReplyOutcome::kBrokenCall) thought_->make_calls();
    settle_thought();
    if (stage_ != Stage::kThought) show_close_tag();
    return publish();
  }

  ReplyOutcome outcome() const {
    if (syntax_->one_call && has_whole_call_) return ReplyOutcome::kCalls;
    if (scanner_ && scanner_->broken()) return ReplyOutcome::kBrokenCall;
    return message.calls.empty() ? ReplyOutcome::kText : ReplyOutcome::kCalls;
  }

  ChatMessage message{.role = Role::kAssistant};

 private:
  using Kind = ReplyEvent::Kind;
  enum class Stage { kBeforeAnswer, kThought, kAnswer };

  void read(char byte) {
    if (stage_ == Stage::kThought) return read_thought(byte);
    if (stage_ == Stage::kBeforeAnswer) return read_before_answer(byte);
    if (scanner_) return scan(byte);
    answer_.add(Kind::kContent, {&byte, 1});
  }

  void scan(char byte) {
    scanner_->feed(byte);
    if (answer_.events.empty() || !std::exchange(may_stop_scanning_, false)) return;
    if (answer_.events.front().kind != Kind::kContent) return;
    scanner_->finish(ReplyEnd::kEndOfTurn);
    scanner_.reset();
  }

  // Until the answer begins, a thought may open, and a spare closing tag is dropped.
  void read_before_answer(char byte) {
    if (tag_.empty() && is_blank(byte)) {
      blanks_ += byte;
      return;
    }
    tag_ += byte;
    const TagMatch match = match_tag(tag_, {tags_.open, tags_.close});
    if (match == TagMatch::kNone) begin_answer();
    if (match != TagMatch::kWhole) return;
    if (std::exchange(tag_, {}) == tags_.open) open_thought();
    blanks_.clear();
    after_thought_ = true;
  }

  void begin_answer() {
    stage_ = Stage::kAnswer;
    // The empty lines are framing, but the first line keeps its indentation.
    if (after_thought_ && blanks_.contains('\n')) blanks_.erase(0, blanks_.rfind('\n') + 1);
    for (const char byte : std::exchange(blanks_, {}) + std::exchange(tag_, {})) read(byte);
  }

  void open_thought() {
    settle_thought();
    thought_.emplace(*syntax_, reasoning_);
    stage_ = Stage::kThought;
    thought_is_empty_ = true;
  }

  // A model may repeat the opening tag that the prompt wrote for it.
  void read_thought(char byte) {
    tag_ += byte;
    const TagMatch match = match_tag(tag_, {tags_.close, thought_is_empty_ ? tags_.open : ""});
    if (match == TagMatch::kPartial) return;
    const std::string text = std::exchange(tag_, {});
    if (match == TagMatch::kNone) {
      thought_is_empty_ &= is_blank(text.front());
      thought_->feed(std::string_view(text).substr(0, std::max<size_t>(text.size() - 1, 1)));
      if (text.size() > 1) read_thought(byte);
    } else if (text == tags_.close) {
      thought_->close(ReplyEnd::kEndOfTurn);
      stage_ = Stage::kBeforeAnswer;
      after_thought_ = true;
      if (thought_was_forced_shut_ && !syntax_->answer_is_bound) strays_ = StrayTagFilter(tags_.close);
    }
  }

  // Whatever the thought still holds back was not a call.
  void settle_thought() {
    if (thought_) thought_->keep_as_reasoning();
    thought_.reset();
    take_reasoning();
  }

  void take_reasoning() {
    for (const ReplyEvent& event : std::exchange(reasoning_.events, {})) {
      if (event.kind != Kind::kReasoning) {
        show_close_tag();
        out_.add(event.kind, event.text);
        continue;
      }
      if (syntax_->reasoning_format != ReasoningFormat::kInContent) out_.add(event.kind, event.text);
      if (syntax_->reasoning_format == ReasoningFormat::kSeparate) continue;
      if (!std::exchange(shows_open_tag_, true)) out_.add(Kind::kContent, std::format("{}\n", tags_.open));
      out_.add(Kind::kContent, event.text);
    }
  }

  void show_close_tag() {
    if (std::exchange(shows_open_tag_, false) && syntax_->reasoning_format != ReasoningFormat::kSeparate) {
      out_.add(Kind::kContent, std::format("\n{}\n\n", tags_.close));
    }
  }

  void take_answer() {
    for (const ReplyEvent& event : std::exchange(answer_.events, {})) {
      add_answer(Kind::kContent, event.kind == Kind::kContent ? strays_.feed(event.text) : strays_.finish());
      if (event.kind != Kind::kContent) add_answer(event.kind, event.text);
    }
  }

  void add_answer(Kind kind, std::string_view text) {
    if (kind == Kind::kContent && text.empty()) return;
    settle_thought();
    show_close_tag();
    out_.add(kind, text);
  }

  std::vector<ReplyEvent> publish() {
    take_reasoning();
    take_answer();
    if (syntax_->one_call) std::erase_if(out_.events, [](const ReplyEvent& event) { return event.call > 0; });
    for (const ReplyEvent& event : out_.events) {
      has_whole_call_ |= event.kind == Kind::kCallEnd;
      if (event.kind == Kind::kReasoning) message.reasoning += event.text;
      if (event.kind == Kind::kContent) message.content += event.text;
      if (event.kind == Kind::kCallStart) message.calls.push_back({.name = event.text});
      if (event.kind == Kind::kArguments) message.calls.back().arguments += event.text;
    }
    return std::exchange(out_.events, {});
  }

  std::shared_ptr<const ReplySyntax> syntax_;
  ThoughtTags tags_;
  Utf8Stream characters_;

  Stage stage_ = Stage::kBeforeAnswer;
  std::string blanks_;
  std::string tag_;  // The start of one.
  bool after_thought_ = false;
  bool thought_is_empty_ = false;
  bool thought_was_forced_shut_ = false;

  EventQueue reasoning_;
  std::optional<ThoughtReader> thought_;
  EventQueue answer_;
  std::unique_ptr<CallScanner> scanner_;  // Null without tools.
  bool may_stop_scanning_;
  StrayTagFilter strays_{""};
  bool has_whole_call_ = false;

  bool shows_open_tag_ = false;  // Whether the content is inside a thought, for the formats that put it there.
  EventQueue out_;
};

ReplyParser::ReplyParser(std::shared_ptr<const ReplySyntax> syntax)
    : machine_(std::make_unique<Machine>(std::move(syntax))) {}

ReplyParser::ReplyParser(ReplyParser&&) noexcept = default;
ReplyParser& ReplyParser::operator=(ReplyParser&&) noexcept = default;
ReplyParser::~ReplyParser() = default;

std::vector<ReplyEvent> ReplyParser::feed(std::string_view bytes, bool thought_was_forced_shut) {
  return machine_->feed(bytes, thought_was_forced_shut);
}

std::vector<ReplyEvent> ReplyParser::finish(ReplyEnd end) { return machine_->finish(end); }

const ChatMessage& ReplyParser::message() const { return machine_->message; }

ReplyOutcome ReplyParser::outcome() const { return machine_->outcome(); }

}  // namespace gallop
