#include "chat/reply/thought_reader.h"

#include <utility>

namespace gallop {

ThoughtReader::ThoughtReader(const ReplySyntax& syntax, EventQueue& out)
    : out_(out), has_begun_(syntax.start == ReplyStart::kMidThought) {
  if (!syntax.tools.empty() && syntax.tool_format != ToolFormat::kLlamaJson) {
    scanner_.emplace(syntax, /*in_thought=*/true, scanned_);
  }
}

void ThoughtReader::feed(std::string_view bytes) {
  for (const char byte : bytes) {
    held_ += byte;
    if (scanner_) {
      scanner_->feed(byte);
      read_scanner_events();
    } else {
      release(held_.size());
    }
  }
}

void ThoughtReader::close(ReplyEnd end) {
  if (!scanner_) return;
  scanner_->finish(end);
  read_scanner_events();
  if (scanner_->broken()) calls_.clear();
}

void ThoughtReader::make_calls() {
  if (calls_.empty()) keep_as_reasoning();
  held_.clear();
  for (const ReplyEvent& event : std::exchange(calls_, {})) out_.add(event.kind, event.text);
}

void ThoughtReader::keep_as_reasoning() {
  release(held_.size());
  calls_.clear();
}

void ThoughtReader::read_scanner_events() {
  for (ReplyEvent& event : scanned_.events) {
    if (event.kind == ReplyEvent::Kind::kContent) {
      release(held_.size() - scanner_->held());
      text_follows_calls_ = true;
    } else if (event.kind == ReplyEvent::Kind::kArguments && calls_.back().kind == event.kind) {
      calls_.back().text += event.text;
    } else {
      if (std::exchange(text_follows_calls_, false)) calls_.clear();
      calls_.push_back(std::move(event));
    }
  }
  scanned_.events.clear();
}

void ThoughtReader::release(size_t size) {
  std::string_view text = std::string_view(held_).substr(0, size);
  if (!has_begun_) text = trim_front(text);
  if (const size_t end = text.find_last_not_of(kBlanks) + 1; end > 0) {
    out_.add(ReplyEvent::Kind::kReasoning, std::exchange(blanks_, {}).append(text, 0, end));
    text.remove_prefix(end);
    has_begun_ = true;
  }
  blanks_ += text;
  held_.erase(0, size);
}

}  // namespace gallop
