#include "chat/reply/typed_value.h"

#include <algorithm>
#include <utility>

namespace gallop {
namespace {

// An array or object is held back until it is this long, in case it turns out not to be JSON.
constexpr size_t kHeldJsonSize = 128;

JsonTypes types_starting_with(char byte) {
  switch (byte) {
    case '"':
      return kJsonString;
    case '[':
      return kJsonArray;
    case '{':
      return kJsonObject;
    case 'n':
      return kJsonNull;
    case 't':
    case 'f':
      return kJsonBoolean;
    default:
      return kJsonNumber;
  }
}

}  // namespace

TypedValue::TypedValue(std::string_view key, Parameter parameter) : key_("\""), parameter_(std::move(parameter)) {
  append_json_escaped(key, key_);
  key_ += "\":";
}

void TypedValue::feed(char byte, std::string& out) {
  if (mode_ == Mode::kString) return append_json_escaped(byte, out);
  raw_ += byte;
  if (!scanner_.feed(byte, json_)) return become_string(out);
  if (mode_ == Mode::kUndecided) {
    if (json_.empty()) return;
    const JsonTypes types = types_starting_with(json_.front());
    if (!may_be(types)) return become_string(out);
    if (json_.size() < kHeldJsonSize || (types & (kJsonArray | kJsonObject)) == 0) return;
    mode_ = Mode::kJson;
    out += key_;
  }
  out += json_;
  json_.clear();
}

void TypedValue::finish(std::string& out) {
  if (mode_ == Mode::kJson && scanner_.complete()) return;
  if (mode_ == Mode::kUndecided && scanner_.complete() && !std::ranges::contains(parameter_.words, raw_)) {
    const bool is_fraction =
        types_starting_with(json_.front()) == kJsonNumber && json_.find_first_of(".eE") != json_.npos;
    if (!is_fraction || may_be(kJsonFraction)) {
      out += key_ + json_;
      return;
    }
  }
  if (mode_ != Mode::kString) become_string(out);
  out += '"';
}

// Where no string is allowed, JSON of the wrong type is nearer to what the model meant than its text.
bool TypedValue::may_be(JsonTypes types) const {
  return (parameter_.types & kJsonString) == 0 || (parameter_.types & types & ~kJsonString) != 0;
}

void TypedValue::become_string(std::string& out) {
  // What was sent cannot be taken back, but of two members with one key, JSON parsers keep the last.
  if (mode_ == Mode::kJson) out += scanner_.closing() + ',';
  mode_ = Mode::kString;
  out += key_ + '"';
  append_json_escaped(raw_, out);
}

}  // namespace gallop
