#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>

#include "chat/tools/tool.h"

namespace gallop {

// A set of JSON's types.
using JsonTypes = unsigned;
inline constexpr JsonTypes kJsonString = 1;
inline constexpr JsonTypes kJsonInteger = 2;
inline constexpr JsonTypes kJsonFraction = 4;
inline constexpr JsonTypes kJsonBoolean = 8;
inline constexpr JsonTypes kJsonNull = 16;
inline constexpr JsonTypes kJsonArray = 32;
inline constexpr JsonTypes kJsonObject = 64;
inline constexpr JsonTypes kJsonNumber = kJsonInteger | kJsonFraction;
inline constexpr JsonTypes kJsonAny = 127;

// The types that a tool's schema allows for each argument.
struct Signature {
  std::map<std::string, JsonTypes, std::less<>> parameters;
  JsonTypes others = kJsonAny;

  JsonTypes types_of(std::string_view key) const {
    const auto found = parameters.find(key);
    return found == parameters.end() ? others : found->second;
  }
};

// By the name of the tool.
using Signatures = std::map<std::string, Signature, std::less<>>;

// Takes any schema: what it cannot follow allows every type.
Signatures read_signatures(std::span<const Tool> tools);

}  // namespace gallop
