#include "server/json_io.h"

#include <utf8proc.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "base/error.h"

namespace gallop {
namespace {

// Copying and printing a value recurse.
constexpr size_t kMaxDepth = 128;
// Adding a key to an ordered object compares it with all those before. This allows one object of kMaxKeys keys, or
// smaller ones that cost as much together.
constexpr size_t kMaxKeys = 16384;
constexpr size_t kMaxKeyComparisons = kMaxKeys * kMaxKeys / 2;
constexpr size_t kMaxValues = size_t{1} << 21;

// Refuses text whose shape would make it costly, before anything is built. The parser judges the syntax.
void check_limits(std::string_view text, std::string_view what) {
  std::vector<size_t> keys;  // So far, in each open bracket.
  size_t comparisons = 0;
  size_t values = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      for (++i; i < text.size() && text[i] != '"';) i += text[i] == '\\' ? 2 : 1;
    } else if (c == '{' || c == '[') {
      keys.push_back(0);
      ++values;
    } else if ((c == '}' || c == ']') && !keys.empty()) {
      keys.pop_back();
    } else if (c == ':' && !keys.empty()) {
      comparisons += keys.back()++;
    } else if (c == ',') {
      ++values;
    }
    if (keys.size() > kMaxDepth) fail("{} is nested deeper than the limit of {} levels", what, kMaxDepth);
    if (values > kMaxValues) fail("{} has more than the limit of {} values", what, kMaxValues);
    if (comparisons > kMaxKeyComparisons) fail("{} has too many keys; one object may have {}", what, kMaxKeys);
  }
}

[[noreturn]] void wrong_kind(const Json& value, std::string_view name, std::string_view wanted) {
  fail("'{}' must be {}, not {}", name, wanted,
       value.is_structured() ? std::format("an {}", value.type_name()) : to_text(value));
}

}  // namespace

Json parse_object(std::string_view text, std::string_view what) {
  check_limits(text, what);
  try {
    Json parsed = Json::parse(text);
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
