#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "chat/grammar/rules.h"

// Reads JSON Schemas. A keyword that is unknown, or whose value is of the wrong kind, is ignored.
namespace gallop::ebnf {

inline constexpr std::array<std::string_view, 7> kTypes = {"object",  "array",   "string", "number",
                                                           "integer", "boolean", "null"};

// A schema with no $ref, allOf, anyOf, oneOf or const at its top. Its "type", if any, is a list.
using FlatSchema = Json;

// The alternatives that `schema` allows; none if nothing fits it. References are looked up in `root`.
std::vector<FlatSchema> flatten(const Json& schema, const Json& root, Rules& rules);

// Those named, or else those that its keywords imply. Empty if it says nothing about them.
std::vector<std::string> types_of(const FlatSchema& schema);
// The only values allowed, or nothing if it lists none, or very many.
std::optional<std::vector<Json>> values_of(const FlatSchema& schema);

// Null if it is absent.
const Json& keyword(const Json& schema, std::string_view name);
// Nothing if it is absent, or too large to be worth counting to.
std::optional<size_t> count_keyword(const Json& schema, std::string_view name);

struct ObjectSchema {
  struct Property {
    std::string name;
    Json schema;
    bool required;
  };
  struct Others {
    Json key;  // Null for any but the properties' names.
    Json value;
  };

  std::vector<Property> properties;
  std::vector<Others> others;

  std::vector<std::string> names() const;
};

// An object that names properties gets no others unless it asks for them, since a model would only invent them.
ObjectSchema read_object(const FlatSchema& schema);

}  // namespace gallop::ebnf
