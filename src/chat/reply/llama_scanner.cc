#include "chat/reply/llama_scanner.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "chat/reply/tags.h"

namespace gallop {
namespace {

// Removes `key="` from the front of the text, and gives the key. Empty if the text does not start so.
std::string_view take_python_key(std::string_view& text) {
  const auto in_key = [](unsigned char byte) { return std::isalnum(byte) || byte == '_'; };
  const std::string_view key(text.begin(), std::ranges::find_if_not(text, in_key));
  if (key.empty() || !text.substr(key.size()).starts_with("=\"")) return {};
  text.remove_prefix(key.size() + 2);
  return key;
}

// Reads `a="1", b="2"`. The template escapes nothing, so a value runs up to the next key.
std::optional<Json> read_python_arguments(std::string_view text) {
  constexpr std::string_view kSeparator = "\", ";
  Json arguments = Json::object();
  if (text.empty()) return arguments;
  std::string_view key = take_python_key(text);
  if (key.empty() || !text.ends_with('"')) return std::nullopt;
  text.remove_suffix(1);
  for (size_t end = 0; (end = text.find(kSeparator, end)) != std::string_view::npos;) {
    std::string_view rest = text.substr(end + kSeparator.size());
    if (const std::string_view next = take_python_key(rest); next.empty()) {
      ++end;
    } else {
      arguments[std::exchange(key, next)] = std::exchange(text, rest).substr(0, std::exchange(end, 0));
    }
  }
  arguments[key] = text;
  return arguments;
}

}  // namespace

void LlamaScanner::feed(char byte) {
  switch (state_) {
    case State::kWaiting:
    case State::kTag:
      return wait(byte);
    case State::kJson:
      return read_json(byte);
    case State::kPython:
      held_ += byte;
      return;
    case State::kText:
      return out_.add(ReplyEvent::Kind::kContent, {&byte, 1});
    case State::kDamage:
      return;
  }
}

void LlamaScanner::finish(ReplyEnd end) {
  if (state_ == State::kJson && call_->started()) {
    broken_ |= !call_->ended();
  } else if (state_ == State::kPython && end == ReplyEnd::kEndOfTurn && read_python_call()) {
    return;
  } else if (state_ != State::kDamage && !(state_ == State::kWaiting && call_)) {
    become_text();
  }
}

void LlamaScanner::wait(char byte) {
  if (state_ == State::kTag || byte == '<') {
    state_ = State::kTag;
    tag_ += byte;
    const TagMatch match = match_tag(tag_, {kPythonTag});
    if (match == TagMatch::kNone) become_text();
    if (match != TagMatch::kWhole) return;
    tag_.clear();
    state_ = State::kWaiting;
    after_python_tag_ = true;
    return;
  }
  if (call_ && (is_blank(byte) || byte == ';' || byte == ',' || byte == '}')) return;
  held_ += byte;
  if (byte == '{') {
    call_.emplace(tools_, /*wary=*/true, out_);
    state_ = State::kJson;
  } else if (!is_blank(byte) && after_python_tag_) {
    state_ = State::kPython;
  } else if (!is_blank(byte)) {
    become_text();
  }
}

void LlamaScanner::read_json(char byte) {
  const CallReader::Step step = call_->feed(byte);
  if (!call_->started()) {
    held_ += byte;
    if (step == CallReader::Step::kRejected) become_text();
    return;
  }
  held_.clear();
  if (step == CallReader::Step::kMore) return;
  state_ = call_->ended() ? State::kWaiting : State::kDamage;
  broken_ |= !call_->ended();
  if (step == CallReader::Step::kRejected) feed(byte);
}

bool LlamaScanner::read_python_call() {
  constexpr std::string_view kOpening = ".call(";
  const std::string_view text = trim_blanks(held_);
  const std::string_view name = text.substr(0, text.find(kOpening));
  if (name == text || !text.ends_with(')') || !tools_.contains(name)) return false;
  const size_t begin = name.size() + kOpening.size();
  const std::optional<Json> arguments = read_python_arguments(text.substr(begin, text.size() - 1 - begin));
  if (!arguments) return false;
  out_.add(ReplyEvent::Kind::kCallStart, name);
  out_.add(ReplyEvent::Kind::kArguments, arguments->dump());
  out_.add(ReplyEvent::Kind::kCallEnd);
  return true;
}

void LlamaScanner::become_text() {
  out_.add(ReplyEvent::Kind::kContent, std::exchange(held_, {}) + std::exchange(tag_, {}));
  state_ = State::kText;
}

}  // namespace gallop
