#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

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

// What a tool's schema allows for one argument.
struct Parameter {
  JsonTypes types = kJsonAny;
  std::vector<std::string> words;  // The strings that it lists. They stay strings even if they read as JSON.
};

struct Signature {
  std::map<std::string, Parameter, std::less<>> parameters;
  Parameter others;

  const Parameter& parameter(std::string_view key) const {
    const auto found = parameters.find(key);
    return found == parameters.end() ? others : found->second;
  }
};

// By the name of the tool.
using Signatures = std::map<std::string, Signature, std::less<>>;

// Reads schemas as the grammar does: what it cannot follow allows every type.
Signatures read_signatures(std::span<const Tool> tools);

}  // namespace gallop
