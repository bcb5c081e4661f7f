#include "server/dialects/string_argument.h"

#include "base/json.h"

namespace gallop {
namespace {

constexpr size_t kEscapeUnit = 6;  // Such as \u00e9. A character may take a pair of them.
constexpr std::string_view kReplacementCharacter = "\uFFFD";

// False for half a pair with no escape after it.
bool continues_escape(std::string_view escape, char c) { return escape.size() != kEscapeUnit || c == '\\'; }

}  // namespace

std::string StringArgument::feed(std::string_view json) {
  using enum Place;
  std::string value;
  for (const char c : json) {
    if (!continues_escape(escape_, c)) {
      value += kReplacementCharacter;
      escape_.clear();
    }
    if (place_ == kBeforeColon) {
      if (c == ':') place_ = kBeforeValue;
    } else if (place_ == kBeforeValue) {
      if (!std::string_view(" \t\r\n").contains(c)) place_ = c == '"' ? kInValue : kAfterValue;
    } else if (place_ == kInValue && (c == '\\' || !escape_.empty())) {
      escape_ += c;
      read_escape(value);
    } else if (place_ == kInValue && c != '"') {
      value += c;
    } else {
      place_ = kAfterValue;
    }
  }
  return value;
}

void StringArgument::read_escape(std::string& value) {
  const size_t size = escape_.size();
  if (size == 1 || (escape_[1] == 'u' && size % kEscapeUnit != 0)) return;
  const Json text = Json::parse('"' + escape_ + '"', nullptr, /*allow_exceptions=*/false);
  if (!text.is_string() && size == kEscapeUnit) return;
  value += text.is_string() ? std::string_view(text.get_ref<const std::string&>()) : kReplacementCharacter;
  escape_.clear();
}

}  // namespace gallop
