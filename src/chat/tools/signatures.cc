#include "chat/tools/signatures.h"

#include <unordered_map>
#include <unordered_set>

namespace gallop {
namespace {

constexpr int kMaxSchemaDepth = 64;

const Json* member(const Json& schema, const char* key) {
  const auto found = schema.find(key);
  return found == schema.end() ? nullptr : &*found;
}

std::span<const Json> list_member(const Json& schema, const char* key) {
  const Json* list = member(schema, key);
  if (list == nullptr || !list->is_array()) return {};
  return list->get_ref<const Json::array_t&>();
}

JsonTypes types_named(const Json& name) {
  static constexpr std::pair<std::string_view, JsonTypes> kNames[] = {
      {"string", kJsonString}, {"integer", kJsonInteger}, {"number", kJsonNumber}, {"boolean", kJsonBoolean},
      {"null", kJsonNull},     {"array", kJsonArray},     {"object", kJsonObject}};
  for (const auto& [spelling, types] : kNames) {
    if (name.is_string() && name.get_ref<const std::string&>() == spelling) return types;
  }
  return kJsonAny;
}

JsonTypes types_holding(const Json& value) { return types_named(value.type_name()); }

// An absent or empty list allows everything.
JsonTypes any_of(std::span<const Json> options, auto types_of) {
  JsonTypes types = options.empty() ? kJsonAny : 0;
  for (const Json& option : options) types |= types_of(option);
  return types;
}

// Visits each part of a schema once, so that references may form cycles.
class SignatureReader {
 public:
  explicit SignatureReader(const Json& root) : root_(root) { collect(root, 0); }

  Signature signature;

 private:
  // Gathers the properties of every alternative.
  void collect(const Json& schema, int depth) {
    if (depth > kMaxSchemaDepth || !collected_.insert(&schema).second) return;
    if (const Json* properties = member(schema, "properties"); properties && properties->is_object()) {
      for (const auto& [key, property] : properties->get_ref<const Json::object_t&>()) {
        const JsonTypes types = types_of(property, 0);
        JsonTypes& known = signature.parameters[key];
        // A mention with no type, as in a branch that only requires it, says nothing new.
        if (known == 0 || types != kJsonAny) known = known == kJsonAny ? types : known | types;
      }
    }
    if (const Json* others = member(schema, "additionalProperties")) signature.others = types_of(*others, 0);
    if (const Json* target = referred_to(schema)) collect(*target, depth + 1);
    for (const char* key : {"allOf", "anyOf", "oneOf"}) {
      for (const Json& part : list_member(schema, key)) collect(part, depth + 1);
    }
  }

  JsonTypes types_of(const Json& schema, int depth) {
    if (depth > kMaxSchemaDepth) return kJsonAny;
    if (const auto [known, is_new] = types_.try_emplace(&schema, 0); !is_new) return known->second;
    const auto of_part = [&](const Json& part) { return types_of(part, depth + 1); };

    JsonTypes types = any_of(list_member(schema, "type"), types_named);
    if (const Json* name = member(schema, "type")) types &= types_named(*name);
    if (const Json* value = member(schema, "const")) types &= types_holding(*value);
    if (const Json* target = referred_to(schema)) types &= of_part(*target);
    types &= any_of(list_member(schema, "enum"), types_holding);
    types &= any_of(list_member(schema, "anyOf"), of_part) & any_of(list_member(schema, "oneOf"), of_part);
    for (const Json& part : list_member(schema, "allOf")) types &= of_part(part);
    if (const Json* nullable = member(schema, "nullable"); nullable && *nullable == true) types |= kJsonNull;
    return types_[&schema] = types == 0 ? kJsonAny : types;
  }

  const Json* referred_to(const Json& schema) const {
    const Json* reference = member(schema, "$ref");
    if (reference == nullptr || !reference->is_string()) return nullptr;
    const auto& path = reference->get_ref<const std::string&>();
    if (!path.starts_with('#')) return nullptr;
    try {
      return &root_.at(Json::json_pointer(path.substr(1)));
    } catch (const Json::exception&) {
      return nullptr;
    }
  }

  const Json& root_;
  std::unordered_set<const Json*> collected_;
  std::unordered_map<const Json*, JsonTypes> types_;
};

}  // namespace

Signatures read_signatures(std::span<const Tool> tools) {
  Signatures signatures;
  for (const Tool& tool : tools) signatures.emplace(tool.name, SignatureReader(tool.parameters).signature);
  return signatures;
}

}  // namespace gallop
