#include "chat/tools/signatures.h"

#include "chat/grammar/rules.h"
#include "chat/grammar/schema.h"

namespace gallop {
namespace {

JsonTypes types_named(std::string_view name) {
  static constexpr std::pair<std::string_view, JsonTypes> kNames[] = {
      {"string", kJsonString}, {"integer", kJsonInteger}, {"number", kJsonNumber}, {"boolean", kJsonBoolean},
      {"null", kJsonNull},     {"array", kJsonArray},     {"object", kJsonObject}};
  for (const auto& [spelling, types] : kNames) {
    if (name == spelling) return types;
  }
  return kJsonAny;
}

Parameter read_parameter(std::span<const ebnf::FlatSchema> alternatives) {
  Parameter parameter{.types = alternatives.empty() ? kJsonAny : 0};
  for (const ebnf::FlatSchema& schema : alternatives) {
    if (const auto values = ebnf::values_of(schema)) {
      for (const Json& value : *values) {
        parameter.types |= types_named(value.type_name());
        if (value.is_string()) parameter.words.push_back(value.get<std::string>());
      }
      continue;
    }
    const std::vector<std::string> names = ebnf::types_of(schema);
    if (names.empty()) parameter.types = kJsonAny;
    for (const std::string& name : names) parameter.types |= types_named(name);
  }
  return parameter;
}

// A mention with no type, as in an alternative that only requires the argument, says nothing new.
void widen(Parameter& known, const Parameter& more) {
  if (more.types != kJsonAny) known.types = known.types == kJsonAny ? more.types : known.types | more.types;
  known.words.append_range(more.words);
}

Signature read_signature(const Json& root, ebnf::Rules& work) {
  const auto read = [&](const Json& schema) { return read_parameter(ebnf::flatten(schema, root, work)); };
  Signature signature;
  for (const ebnf::FlatSchema& alternative : ebnf::flatten(root, root, work)) {
    const ebnf::ObjectSchema object = ebnf::read_object(alternative);
    for (const auto& property : object.properties) widen(signature.parameters[property.name], read(property.schema));
    for (const auto& others : object.others) widen(signature.others, read(others.value));
  }
  return signature;
}

}  // namespace

Signatures read_signatures(std::span<const Tool> tools) {
  Signatures signatures;
  ebnf::Rules work;  // Only to bound it.
  for (const Tool& tool : tools) signatures.emplace(tool.name, read_signature(tool.parameters, work));
  return signatures;
}

}  // namespace gallop
