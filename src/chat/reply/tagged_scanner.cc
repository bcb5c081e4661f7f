#include "chat/reply/tagged_scanner.h"

#include <utility>

#include "chat/reply/json_call.h"
#include "chat/reply/xml_call.h"

namespace gallop {

void TaggedScanner::feed(char byte) {
  if (call_) return read_call(byte);
  if (place_ == Place::kDamage) return skip_damage(byte);
  if (byte == '<' || !tag_.empty()) return scan_tag(byte);
  scan_plain(byte);
}

void TaggedScanner::finish(ReplyEnd end) {
  if (call_ && call_->started()) {
    if (end == ReplyEnd::kEndOfTurn && !call_->ended()) call_->end_turn();
    broken_ |= !call_->ended();
  } else if (call_ || place_ == Place::kOpened) {
    // A sentence may end by naming a tag.
    if (end == ReplyEnd::kCutShort || opened_on_own_line_) {
      broken_ = true;
    } else {
      held_ += tag_;
      release();
    }
  } else if (place_ == Place::kText) {
    held_ += tag_;
    release();
  }
  held_.clear();
  tag_.clear();
}

void TaggedScanner::scan_tag(char byte) {
  tag_ += byte;
  const TagMatch match = match_tag(tag_, {kCallOpen, kCallClose, kFunctionOpen});
  if (match == TagMatch::kPartial) return;
  const std::string tag = std::exchange(tag_, {});
  if (match == TagMatch::kWhole) return read_tag(tag);
  held_.append(tag, 0, tag.size() - 1);
  release();
  feed(byte);
}

// Some models put a list of calls in one wrapper, or a brace too many after a call.
void TaggedScanner::scan_plain(char byte) {
  const bool expects_call = is_wrapped_ && (place_ == Place::kOpened || place_ == Place::kAfterCall);
  if (expects_call && place_ == Place::kAfterCall && (byte == ',' || byte == ']' || byte == '}')) return;
  held_ += byte;
  if (expects_call && byte == '{') {
    call_ = std::make_unique<JsonCall>(syntax_.tools, /*wary=*/in_thought_, out_);
  } else if (!is_blank(byte) && !(expects_call && byte == '[')) {
    release();
  }
}

void TaggedScanner::read_tag(std::string_view tag) {
  if (tag == kCallClose && place_ != Place::kText) {
    held_.clear();
    place_ = Place::kAfterClose;
    is_wrapped_ = false;
    return;
  }
  if (place_ != Place::kOpened) opened_on_own_line_ = place_ != Place::kText || !has_spoken_ || held_.ends_with('\n');
  held_ += tag;
  const bool may_open = opened_on_own_line_ || !in_thought_;
  if (may_open && tag == kCallOpen) {
    place_ = Place::kOpened;
    is_wrapped_ = true;
  } else if (may_open && tag == kFunctionOpen && (is_wrapped_ || syntax_.tool_format == ToolFormat::kQwenXml)) {
    call_ = std::make_unique<XmlCall>(syntax_.tools, /*wary=*/in_thought_ || !is_wrapped_, out_);
  } else {
    release();
  }
}

void TaggedScanner::read_call(char byte) {
  const CallReader::Step step = call_->feed(byte);
  if (call_->started()) {
    held_.clear();
    has_called_ = true;
  } else if (step == CallReader::Step::kMore) {
    held_ += byte;
  }
  if (step == CallReader::Step::kMore) return;

  const std::unique_ptr<CallReader> call = std::move(call_);
  if (call->started()) {
    place_ = call->ended() ? Place::kAfterCall : Place::kDamage;
    broken_ |= !call->ended();
  } else {
    release();
  }
  if (step == CallReader::Step::kRejected) feed(byte);
}

void TaggedScanner::skip_damage(char byte) {
  if (byte == '<') tag_.clear();
  tag_ += byte;
  const TagMatch match = match_tag(tag_, {kCallOpen, kCallClose});
  if (match == TagMatch::kPartial) return;
  const std::string tag = std::exchange(tag_, {});
  if (match == TagMatch::kWhole) read_tag(tag);
}

void TaggedScanner::release() {
  out_.add(ReplyEvent::Kind::kContent, has_called_ && !has_spoken_ ? trim_front(held_) : held_);
  held_.clear();
  place_ = Place::kText;
  has_spoken_ = true;
  is_wrapped_ = false;
}

}  // namespace gallop
