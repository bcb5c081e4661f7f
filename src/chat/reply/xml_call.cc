#include "chat/reply/xml_call.h"

#include <utility>

#include "chat/reply/tags.h"

namespace gallop {

CallReader::Step XmlCall::feed(char byte) {
  switch (state_) {
    case State::kName:
      return read_name(byte);
    case State::kAfterName:
      // Prose that mentions the tag goes on along the line.
      if (byte != '\n' && byte != '\r' && byte != '<') return Step::kRejected;
      begin();
      return feed(byte);
    case State::kBody:
      read_body(byte);
      break;
    case State::kKey:
      read_key(byte);
      break;
    case State::kValueStart:
      state_ = State::kValue;
      is_inline_ = byte != '\n';
      needs_newline_ = false;
      if (is_inline_) read_value(byte);
      break;
    case State::kValue:
      read_value(byte);
      break;
  }
  return ended() ? Step::kDone : Step::kMore;
}

void XmlCall::end_turn() {
  if (state_ != State::kValue || !tail_.closes_call || !tag_.empty()) return;
  end_value(*tail_.first_tag);
  follow(kFunctionClose);
}

CallReader::Step XmlCall::read_name(char byte) {
  if (byte != '>') {
    word_ += byte;
    return byte == '\n' || byte == '<' || word_.size() > kMaxToolNameSize ? Step::kRejected : Step::kMore;
  }
  word_ = std::string(trim_blanks(word_));
  if (!may_call(word_)) return Step::kRejected;
  state_ = State::kAfterName;
  if (!wary()) begin();
  return Step::kMore;
}

void XmlCall::begin() {
  if (const auto tool = tools().find(word_); tool != tools().end()) signature_ = &tool->second;
  start(word_);
  write("{");
  state_ = State::kBody;
}

// Before the first parameter, anything but a tag is passed over.
void XmlCall::read_body(char byte) {
  if (byte == '<') tag_.clear();
  tag_ += byte;
  const TagMatch match = match_tag(tag_, {kParameterOpen, kFunctionClose, kCallClose});
  if (match == TagMatch::kWhole) follow(tag_);
  if (match != TagMatch::kPartial) tag_.clear();
}

void XmlCall::read_key(char byte) {
  if (byte != '>' && byte != '\n') {
    word_ += byte;
    return;
  }
  if (value_) write(",");
  value_.emplace(word_, signature_ != nullptr ? signature_->parameter(word_) : Parameter());
  state_ = State::kValueStart;
  if (byte == '\n') feed(byte);
}

void XmlCall::read_value(char byte) {
  if (tag_.empty() && byte != '<') {
    tail_.text += byte;
    if (!is_blank(byte)) release_tail();
    return;
  }
  tag_ += byte;
  const TagMatch match = match_tag(tag_, {kParameterClose, kParameterOpen, kFunctionClose, kCallClose});
  if (match == TagMatch::kPartial) return;
  const std::string tag = std::exchange(tag_, {});
  if (match == TagMatch::kWhole) return read_tag_in_value(tag);
  tail_.text.append(tag, 0, tag.size() - 1);
  release_tail();
  read_value(byte);
}

void XmlCall::read_tag_in_value(std::string_view tag) {
  if (tail_.end && (tag == kParameterOpen || tag == kFunctionClose)) {
    end_value(*tail_.end);
    return follow(tag);
  }
  const bool framed = tail_.text.ends_with('\n');
  const size_t position = tail_.text.size() - (framed ? 1 : 0);
  const bool may_end = tag == kParameterClose && (framed || is_inline_ || (!needs_newline_ && position == 0));
  tail_.end = may_end ? std::optional(position) : std::nullopt;
  tail_.first_tag = tail_.first_tag.value_or(position);
  tail_.closes_call = tag != kParameterClose;
  tail_.text += tag;
  if (tag == kParameterOpen) release_tail();
}

void XmlCall::write_value(std::string_view text) {
  json_.clear();
  for (const char byte : text) value_->feed(byte, json_);
  write(json_);
}

void XmlCall::release_tail() {
  write_value(tail_.text);
  tail_ = {};
  needs_newline_ = true;
}

void XmlCall::end_value(size_t tail_size) {
  tail_.text.resize(tail_size);
  release_tail();
  json_.clear();
  value_->finish(json_);
  write(json_);
}

// Moves on to the next parameter, or ends the call.
void XmlCall::follow(std::string_view tag) {
  word_.clear();
  state_ = State::kKey;
  if (tag == kParameterOpen) return;
  write("}");
  end();
}

}  // namespace gallop
