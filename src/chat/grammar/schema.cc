#include "chat/grammar/schema.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <ranges>
#include <utility>

namespace gallop::ebnf {
namespace {

constexpr int kMaxCombinatorDepth = 32;
constexpr size_t kMaxCombinations = 256;
constexpr size_t kMaxListed = 4096;  // Values of an enum.
constexpr size_t kMaxProperties = 512;
constexpr size_t kMaxCount = 4096;

struct Keyword {
  std::string_view name;
  std::string_view type;  // That it implies.
};

constexpr auto kKeywords = std::to_array<Keyword>({
    {"properties", "object"},
    {"required", "object"},
    {"additionalProperties", "object"},
    {"patternProperties", "object"},
    {"propertyNames", "object"},
    {"minProperties", "object"},
    {"maxProperties", "object"},
    {"items", "array"},
    {"prefixItems", "array"},
    {"additionalItems", "array"},
    {"minItems", "array"},
    {"maxItems", "array"},
    {"pattern", "string"},
    {"format", "string"},
    {"minLength", "string"},
    {"maxLength", "string"},
    {"minimum", "number"},
    {"maximum", "number"},
    {"exclusiveMinimum", "number"},
    {"exclusiveMaximum", "number"},
    {"multipleOf", "number"},
});

bool lists(const Json& list, const Json& value) { return list.is_array() && std::ranges::contains(list, value); }

bool allows_type(const Json& types, std::string_view type) {
  return lists(types, type) || (type == "integer" && lists(types, "number"));
}

bool has_type(const Json& value, const Json& types) {
  const bool whole = value.is_number() && std::trunc(value.get<double>()) == value.get<double>();
  return allows_type(types, whole ? "integer" : value.type_name());
}

FlatSchema own_keywords(const Json& schema) {
  FlatSchema flat = Json::object();
  for (const Keyword& known : kKeywords) {
    if (const Json& value = keyword(schema, known.name); !value.is_null()) flat[known.name] = value;
  }
  for (const char* list : {"properties", "required"}) {
    if (keyword(flat, list).size() > kMaxProperties) flat = Json::object();
  }
  const Json& named = keyword(schema, "type");
  for (const std::string_view type : kTypes) {
    if (named == type || lists(named, type)) flat["type"].push_back(type);
  }
  if (flat.contains("type") && keyword(schema, "nullable") == true) flat["type"].push_back("null");
  if (schema.contains("const")) {
    flat["enum"].push_back(schema["const"]);
  } else if (const Json& values = keyword(schema, "enum"); values.is_array() && values.size() <= kMaxListed) {
    flat["enum"] = values;
  }
  return flat;
}

Json all_of(const Json& a, const Json& b) { return {{"allOf", Json::array({a, b})}}; }

// Tightens `mine` to meet `theirs` too, where one value of that keyword can say both.
void tighten(std::string_view name, Json& mine, const Json& theirs) {
  if (mine == theirs) return;
  if (name == "type") {
    Json both = Json::array();
    for (const std::string_view type : kTypes) {
      if (allows_type(mine, type) && allows_type(theirs, type)) both.push_back(type);
    }
    mine = both;
  } else if (name == "enum") {
    std::erase_if(mine.get_ref<Json::array_t&>(), [&](const Json& value) { return !lists(theirs, value); });
  } else if (name == "required" && mine.is_array() && theirs.is_array()) {
    mine.insert(mine.end(), theirs.begin(), theirs.end());
  } else if (name == "properties" && mine.is_object() && theirs.is_object()) {
    for (const auto& [key, value] : theirs.items()) mine[key] = mine.contains(key) ? all_of(mine[key], value) : value;
  } else if ((name == "items" && !mine.is_array()) || name == "additionalProperties") {
    mine = all_of(mine, theirs);
  } else if (mine.is_number() && theirs.is_number()) {
    const bool is_floor = name.starts_with("min") || name == "exclusiveMinimum";
    if (is_floor == (theirs > mine)) mine = theirs;
  }
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    unsigned char byte = text[i];
    if (byte == '%' && i + 2 < text.size() && std::from_chars(&text[i + 1], &text[i] + 3, byte, 16).ec == std::errc()) {
      i += 2;
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

class Flattener {
 public:
  Flattener(const Json& root, Rules& rules) : root_(root), rules_(rules) {}

  std::vector<FlatSchema> flatten(const Json& schema, int depth) {
    if (schema == false) return {};
    if (!schema.is_object() || depth > kMaxCombinatorDepth || !rules_.can_afford(schema.dump().size() + 256)) {
      return {Json::object()};
    }
    std::vector<FlatSchema> result = {own_keywords(schema)};
    if (const Json* target = look_up(keyword(schema, "$ref"))) result = both(result, flatten(*target, depth + 1));
    if (const Json& parts = keyword(schema, "allOf"); parts.is_array()) {
      for (const Json& part : parts) result = both(result, flatten(part, depth + 1));
    }
    for (const char* name : {"anyOf", "oneOf"}) {
      const Json& parts = keyword(schema, name);
      if (!parts.is_array() || parts.size() > kMaxListed) continue;
      std::vector<FlatSchema> choices;
      for (const Json& part : parts) choices.append_range(flatten(part, depth + 1));
      result = both(result, choices);
    }
    return result;
  }

 private:
  const Json* look_up(const Json& reference) const {
    if (!reference.is_string() || !reference.get_ref<const std::string&>().starts_with('#')) return nullptr;
    try {
      return &root_.at(Json::json_pointer(percent_decoded(reference.get_ref<const std::string&>()).substr(1)));
    } catch (const Json::exception&) {
      return nullptr;
    }
  }

  std::vector<FlatSchema> both(const std::vector<FlatSchema>& mine, const std::vector<FlatSchema>& theirs) {
    if (mine.size() > 1 && mine.size() * theirs.size() > std::max(kMaxCombinations, mine.size())) return mine;
    std::vector<FlatSchema> result;
    for (size_t pair = 0; pair < mine.size() * theirs.size(); ++pair) {
      FlatSchema merged = mine[pair / theirs.size()];
      for (const auto& [name, value] : theirs[pair % theirs.size()].items()) {
        if (const auto [place, is_new] = merged.emplace(name, Json(value)); !is_new) tighten(name, *place, value);
      }
      if (!rules_.can_afford(merged.dump().size() + 256)) return mine;
      if (keyword(merged, "type") != Json::array() && keyword(merged, "enum") != Json::array()) {
        result.push_back(std::move(merged));
      }
    }
    return result;
  }

  const Json& root_;
  Rules& rules_;
};

}  // namespace

std::vector<FlatSchema> flatten(const Json& schema, const Json& root, Rules& rules) {
  return Flattener(root, rules).flatten(schema, 0);
}

std::vector<std::string> types_of(const FlatSchema& schema) {
  if (schema.contains("type")) return schema["type"].get<std::vector<std::string>>();
  const auto found = std::ranges::find_if(kKeywords, [&](const Keyword& known) { return schema.contains(known.name); });
  return found == kKeywords.end() ? std::vector<std::string>() : std::vector{std::string(found->type)};
}

std::optional<std::vector<Json>> values_of(const FlatSchema& schema) {
  std::vector<Json> values;
  for (const Json& value : keyword(schema, "enum")) {
    if (!schema.contains("type") || has_type(value, schema["type"])) values.push_back(value);
  }
  if (values.empty()) return std::nullopt;
  return values;
}

const Json& keyword(const Json& schema, std::string_view name) {
  static const Json absent;
  const auto found = schema.find(name);
  return found == schema.end() ? absent : *found;
}

std::optional<size_t> count_keyword(const Json& schema, std::string_view name) {
  const Json& value = keyword(schema, name);
  if (!value.is_number() || value.get<double>() < 0 || value.get<double>() > kMaxCount) return std::nullopt;
  return value.get<size_t>();
}

std::vector<std::string> ObjectSchema::names() const {
  return properties | std::views::transform(&Property::name) | std::ranges::to<std::vector>();
}

ObjectSchema read_object(const FlatSchema& schema) {
  const Json& properties = keyword(schema, "properties");
  const Json& required = keyword(schema, "required");
  const Json& additional = keyword(schema, "additionalProperties");
  ObjectSchema object;
  if (properties.is_object()) {
    for (const auto& [name, value] : properties.items()) {
      if (value != false) object.properties.emplace_back(name, value, lists(required, name));
    }
  }
  if (const Json& patterns = keyword(schema, "patternProperties"); patterns.is_object()) {
    for (const auto& [pattern, value] : patterns.items()) {
      if (value != false && object.others.size() < kMaxProperties) {
        object.others.emplace_back(Json{{"type", "string"}, {"pattern", pattern}}, value);
      }
    }
  }
  if (additional.is_null() ? object.properties.empty() && object.others.empty() : additional != false) {
    const Json& names = keyword(schema, "propertyNames");
    object.others.emplace_back(names.is_object() ? all_of({{"type", "string"}}, names) : Json(), additional);
  }
  for (const Json& name : required.is_array() ? required : Json::array()) {
    if (name.is_string() &&
        !std::ranges::contains(object.properties, name.get_ref<const std::string&>(), &ObjectSchema::Property::name)) {
      object.properties.emplace_back(name, additional, true);
    }
  }
  return object;
}

}  // namespace gallop::ebnf
