#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

namespace gallop {

// Parses a JSON object. Throws an Error, in which `what` names the text, if it is anything else or passes a limit.
Json parse_object(std::string_view text, std::string_view what);

// Compact JSON, with U+FFFD in place of invalid UTF-8.
std::string to_text(const Json& value);

// A field of an object, or null if it is absent. `null` means absent too.
const Json* find_field(const Json& object, std::string_view name);

// A value of another kind throws an Error with `name`. Numbers saturate.
template <class T>
T as(const Json& value, std::string_view name);
template <>
bool as(const Json& value, std::string_view name);
template <>
int as(const Json& value, std::string_view name);
template <>
int64_t as(const Json& value, std::string_view name);
template <>
float as(const Json& value, std::string_view name);
template <>
std::string as(const Json& value, std::string_view name);

template <class T>
std::optional<T> field(const Json& object, std::string_view name) {
  const Json* const value = find_field(object, name);
  return value ? std::optional(as<T>(*value, name)) : std::nullopt;
}

// These return `value`, or throw an Error with `name`.
const Json& as_array(const Json& value, std::string_view name);
const Json& as_object(const Json& value, std::string_view name);
const Json& as_array(Json&& value, std::string_view name) = delete;
const Json& as_object(Json&& value, std::string_view name) = delete;

const Json& required_field(const Json& object, std::string_view name);

template <class T>
T required(const Json& object, std::string_view name) {
  return as<T>(required_field(object, name), name);
}

// A field that is an object, or an array of objects. An absent one is empty.
const Json& object_field(const Json& object, std::string_view name);
const Json& objects_field(const Json& object, std::string_view name);

// What `word` stands for. Throws an Error with `name` if it is not listed.
template <class T>
T one_of(std::string_view word, std::string_view name, std::initializer_list<std::pair<std::string_view, T>> meanings) {
  for (const auto& [spelling, meaning] : meanings) {
    if (word == spelling) return meaning;
  }
  fail("'{}' must be one of {}, not '{}'", name, join(meanings | std::views::keys, ", "), word);
}

// Text, or a list of bytes for a token's piece that is not whole characters.
Json piece_json(std::string_view piece);

}  // namespace gallop
