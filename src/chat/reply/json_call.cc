#include "chat/reply/json_call.h"

#include <utility>

#include "chat/reply/tags.h"
#include "chat/tools/arguments.h"

namespace gallop {

CallReader::Step JsonCall::feed(char byte) {
  if (state_ == State::kKey) return read_key(byte);
  if (state_ == State::kValue) return read_value(byte);
  if (is_blank(byte)) return Step::kMore;
  if (state_ == State::kNext && byte == '}') return end_object();
  if (byte != (state_ == State::kColon ? ':' : ',')) return Step::kRejected;
  state_ = state_ == State::kColon ? State::kValue : State::kKey;
  scanner_ = {};
  text_.clear();
  return Step::kMore;
}

CallReader::Step JsonCall::read_key(char byte) {
  if (!scanner_.feed(byte, text_) || (!text_.empty() && text_.front() != '"')) return Step::kRejected;
  if (!scanner_.closed()) return Step::kMore;
  state_ = State::kColon;
  member_ = Member::kOther;
  if (text_ == R"("name")" && name_.empty()) member_ = Member::kName;
  if ((text_ == R"("arguments")" || text_ == R"("parameters")") && !ended()) member_ = Member::kArguments;
  // An answer in JSON should not be held back for long.
  const bool is_foreign = member_ == Member::kOther && text_ != R"("type")";
  return wary() && !started() && is_foreign ? Step::kRejected : Step::kMore;
}

CallReader::Step JsonCall::read_value(char byte) {
  if (!scanner_.feed(byte, text_)) {
    if (!scanner_.complete() || end_member() == Step::kRejected) return Step::kRejected;
    return feed(byte);
  }
  if (member_ == Member::kArguments && !name_.empty() && text_ == "{" && !streaming_) {
    if (!started()) start(name_);
    streaming_ = true;
  }
  if (streaming_) write(std::exchange(text_, {}));
  return scanner_.closed() ? end_member() : Step::kMore;
}

CallReader::Step JsonCall::end_member() {
  state_ = State::kNext;
  if (std::exchange(streaming_, false)) {
    end();
  } else if (member_ == Member::kArguments) {
    early_arguments_ = text_;
  } else if (member_ == Member::kName) {
    if (!text_.starts_with('"') || text_.size() > kMaxToolNameSize + 2) return Step::kRejected;
    name_ = Json::parse(text_).get<std::string>();
    if (!may_call(name_)) return Step::kRejected;
    if (!wary()) start(name_);
  }
  if (!ended() && !name_.empty() && early_arguments_) write_arguments(*early_arguments_);
  return Step::kMore;
}

CallReader::Step JsonCall::end_object() {
  if (name_.empty()) return Step::kRejected;
  if (!ended()) write_arguments("{}");
  return Step::kDone;
}

void JsonCall::write_arguments(std::string_view text) {
  if (!started()) start(name_);
  write(text.starts_with('{') ? text : parse_arguments(text).dump());
  end();
}

}  // namespace gallop
