#include "server/json_io.h"

#include <utf8proc.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "base/error.h"

namespace gallop {
namespace {

// JavaScript writes half a pair when it cuts a string inside a character. That stays in a conversation's history, so
// refusing it would end the session.
std::string without_lone_surrogates(std::string text) {
  constexpr size_t kEscape = 6;
  const auto is_half = [&](size_t at, std::string_view second_digits) {
    return at + kEscape <= text.size() && text.compare(at, 2, "\\u") == 0 && (text[at + 2] | ' ') == 'd' &&
           second_digits.contains(text[at + 3]);
  };
  for (size_t at = 0; (at = text.find('\\', at)) != std::string::npos; at += 2) {
    if (is_half(at, "89abAB") && is_half(at + kEscape, "cdefCDEF")) {
      at += kEscape;
    } else if (is_half(at, "89abcdefABCDEF")) {
      text.replace(at + 2, 4, "FFFD");
    }
  }
  return text;
}

[[noreturn]] void wrong_kind(const Json& value, std::string_view name, std::string_view wanted) {
  fail("'{}' must be {}, not {}", name, wanted,
       value.is_structured() ? std::format("an {}", value.type_name()) : to_text(value));
}

}  // namespace

Json parse_object(std::string_view text, std::string_view what) {
  check_json_limits(text, what);
  try {
    Json parsed = Json::parse(without_lone_surrogates(std::string(text)));
    if (!parsed.is_object()) fail("{} must be a JSON object", what);
    return parsed;
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();  // Starts with the library's code, in brackets.
    fail("{} is not valid JSON: {}", what, message.substr(message.find(' ') + 1));
  }
}

std::string to_text(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

const Json* find_field(const Json& object, std::string_view name) {
  const auto found = object.find(name);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

const Json& required_field(const Json& object, std::string_view name) {
  const Json* const value = find_field(object, name);
  if (!value) fail("'{}' is required", name);
  return *value;
}

template <>
bool as(const Json& value, std::string_view name) {
  if (!value.is_boolean()) wrong_kind(value, name, "true or false");
  return value.get<bool>();
}

template <>
int64_t as(const Json& value, std::string_view name) {
  if (value.is_number_integer()) return value.get<int64_t>();
  if (!value.is_number() || std::trunc(value.get<double>()) != value.get<double>())
    wrong_kind(value, name, "an integer");
  return static_cast<int64_t>(std::clamp(value.get<double>(), -0x1p62, 0x1p62));
}

template <>
int as(const Json& value, std::string_view name) {
  constexpr double kMax = std::numeric_limits<int>::max();
  as<int64_t>(value, name);
  return static_cast<int>(std::clamp(value.get<double>(), -kMax, kMax));
}

template <>
float as(const Json& value, std::string_view name) {
  constexpr double kMax = std::numeric_limits<float>::max();
  if (!value.is_number()) wrong_kind(value, name, "a number");
  return static_cast<float>(std::clamp(value.get<double>(), -kMax, kMax));
}

template <>
std::string as(const Json& value, std::string_view name) {
  if (!value.is_string()) wrong_kind(value, name, "a string");
  return value.get<std::string>();
}

const Json& as_array(const Json& value, std::string_view name) {
  if (!value.is_array()) wrong_kind(value, name, "an array");
  return value;
}

const Json& as_object(const Json& value, std::string_view name) {
  if (!value.is_object()) wrong_kind(value, name, "an object");
  return value;
}

const Json& object_field(const Json& object, std::string_view name) {
  static const Json none = Json::object();
  const Json* const value = find_field(object, name);
  return value ? as_object(*value, name) : none;
}

const Json& objects_field(const Json& object, std::string_view name) {
  static const Json none = Json::array();
  const Json* const value = find_field(object, name);
  if (!value) return none;
  for (const Json& item : as_array(*value, name)) {
    if (!item.is_object()) wrong_kind(item, std::format("{}[]", name), "an object");
  }
  return *value;
}

Json piece_json(std::string_view piece) {
  const std::vector<uint8_t> bytes(piece.begin(), piece.end());
  const bool valid = utf8proc_decompose(bytes.data(), std::ssize(bytes), nullptr, 0, UTF8PROC_STABLE) >= 0;
  return valid ? Json(piece) : Json(bytes);
}

}  // namespace gallop
