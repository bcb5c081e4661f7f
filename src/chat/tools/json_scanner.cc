#include "chat/tools/json_scanner.h"

#include <cctype>
#include <format>
#include <utility>

#include "chat/reply/tags.h"

namespace gallop {
namespace {

// Arguments come back as history, and templates walk them by recursion.
constexpr size_t kMaxJsonDepth = 128;

constexpr std::pair<std::string_view, std::string_view> kJsonLiterals[] = {
    {"true", "true"}, {"false", "false"}, {"null", "null"}, {"True", "true"}, {"False", "false"}, {"None", "null"}};

bool is_decimal_digit(char byte) { return byte >= '0' && byte <= '9'; }

}  // namespace

bool JsonScanner::feed(char byte, std::string& out) {
  if (state_ == State::kString) return read_string(byte, out);
  if (state_ == State::kLiteral) return read_literal(byte, out);
  return state_ >= State::kMinus ? read_number(byte, out) : read_structure(byte, out);
}

bool JsonScanner::complete() const { return closed() || (open_.empty() && number_may_end()); }

std::string JsonScanner::closing() const {
  std::string rest;
  if (state_ == State::kValue) rest = "null";
  if (state_ == State::kKey) rest = R"("":null)";
  if (state_ == State::kColon) rest = ":null";
  if (state_ == State::kString) rest = in_key_ ? "\":null" : "\"";
  if (state_ == State::kLiteral) rest = literal_json_;
  if (state_ >= State::kMinus && !number_may_end()) rest = "0";
  return rest.append(open_.rbegin(), open_.rend());
}

bool JsonScanner::read_structure(char byte, std::string& out) {
  const bool may_close = state_ == State::kFirstItem || state_ == State::kFirstKey || state_ == State::kAfterValue;
  if (is_blank(byte)) {
    if (open_.empty()) return true;
  } else if (may_close && open_.ends_with(byte)) {
    open_.pop_back();
    state_ = State::kAfterValue;
  } else if (state_ == State::kValue || state_ == State::kFirstItem) {
    return begin_value(byte, out);
  } else if ((state_ == State::kKey || state_ == State::kFirstKey) && byte == '"') {
    state_ = State::kString;
    in_key_ = true;
  } else if (state_ == State::kColon && byte == ':') {
    state_ = State::kValue;
  } else if (state_ == State::kAfterValue && !open_.empty() && byte == ',') {
    state_ = open_.back() == '}' ? State::kKey : State::kValue;
  } else {
    return false;
  }
  out += byte;
  return true;
}

bool JsonScanner::begin_value(char byte, std::string& out) {
  for (const auto& [spelling, json] : kJsonLiterals) {
    if (!spelling.starts_with(byte)) continue;
    literal_rest_ = spelling;
    literal_json_ = json;
    return read_literal(byte, out);
  }
  if ((byte == '{' || byte == '[') && open_.size() < kMaxJsonDepth) {
    open_ += byte == '{' ? '}' : ']';
    state_ = byte == '{' ? State::kFirstKey : State::kFirstItem;
  } else if (byte == '"') {
    state_ = State::kString;
    in_key_ = false;
  } else if (byte == '-') {
    state_ = State::kMinus;
  } else if (is_decimal_digit(byte)) {
    state_ = byte == '0' ? State::kZero : State::kDigits;
  } else {
    return false;
  }
  out += byte;
  return true;
}

bool JsonScanner::read_number(char byte, std::string& out) {
  const State before = state_;
  const bool in_whole_part = state_ == State::kZero || state_ == State::kDigits;
  if (is_decimal_digit(byte) && state_ != State::kZero) {
    if (state_ == State::kMinus) state_ = byte == '0' ? State::kZero : State::kDigits;
    if (state_ == State::kPoint) state_ = State::kFraction;
    if (state_ >= State::kExponentMark) state_ = State::kExponent;
  } else if (byte == '.' && in_whole_part) {
    state_ = State::kPoint;
  } else if ((byte == 'e' || byte == 'E') && (in_whole_part || state_ == State::kFraction)) {
    state_ = State::kExponentMark;
  } else if ((byte == '+' || byte == '-') && state_ == State::kExponentMark) {
    state_ = State::kExponentSign;
  } else {
    if (!number_may_end()) return false;
    state_ = State::kAfterValue;
    if (read_structure(byte, out)) return true;
    state_ = before;
    return false;
  }
  out += byte;
  return true;
}

bool JsonScanner::number_may_end() const {
  return state_ == State::kZero || state_ == State::kDigits || state_ == State::kFraction || state_ == State::kExponent;
}

bool JsonScanner::read_literal(char byte, std::string& out) {
  if (!literal_rest_.starts_with(byte)) return false;
  out += literal_json_.front();
  literal_rest_.remove_prefix(1);
  literal_json_.remove_prefix(1);
  state_ = literal_rest_.empty() ? State::kAfterValue : State::kLiteral;
  return true;
}

bool JsonScanner::read_string(char byte, std::string& out) {
  if (escape_.size() > 1) {
    if (!std::isxdigit(static_cast<unsigned char>(byte))) return false;
    escape_ += byte;
    if (escape_.size() == 6) end_unicode_escape(out);
    return true;
  }
  if (byte == (escape_.empty() ? '\\' : 'u')) {
    escape_ += byte;
    return true;
  }
  replace_lone_surrogate(out);
  if (!escape_.empty()) {
    escape_.clear();
    if (std::string_view(R"("\/bfnrt)").contains(byte)) {
      out += {'\\', byte};
      return true;
    }
    if (byte != '\'') out += R"(\\)";
  }
  if (byte == '"') {
    out += byte;
    state_ = in_key_ ? State::kColon : State::kAfterValue;
  } else {
    append_json_escaped(byte, out);
  }
  return true;
}

void JsonScanner::end_unicode_escape(std::string& out) {
  const std::string escape = std::exchange(escape_, {});
  const int half = std::stoi(escape.substr(2), nullptr, 16) & 0xFC00;
  if (half == 0xDC00) {
    out += surrogate_.empty() ? R"(\ufffd)" : std::exchange(surrogate_, {}) + escape;
    return;
  }
  replace_lone_surrogate(out);
  (half == 0xD800 ? surrogate_ : out) += escape;
}

void JsonScanner::replace_lone_surrogate(std::string& out) {
  if (!surrogate_.empty()) out += R"(\ufffd)";
  surrogate_.clear();
}

void append_json_escaped(char byte, std::string& out) {
  if (const size_t named = std::string_view("\"\\\n\r\t").find(byte); named != std::string_view::npos) {
    out += {'\\', R"("\nrt)"[named]};
  } else if (static_cast<unsigned char>(byte) < 0x20) {
    out += std::format("\\u{:04x}", static_cast<int>(byte));
  } else {
    out += byte;
  }
}

void append_json_escaped(std::string_view text, std::string& out) {
  for (const char byte : text) append_json_escaped(byte, out);
}

}  // namespace gallop
