#include "chat/grammar/json_rules.h"

#include <algorithm>
#include <format>
#include <string_view>

#include "chat/grammar/members.h"
#include "chat/grammar/scalars.h"

namespace gallop::ebnf {
namespace {

constexpr int kMaxValueDepth = 200;

// A rule that is one regular expression becomes one automaton, which is the quickest kind to match.
// XGrammar gets "?" after a group wrong: for (ab+)? it accepts "b".
constexpr std::string_view kSpace = R"(( |\n[ \t]{0,40}){0,1})";
constexpr std::string_view kInteger = R"(-?(0|[1-9][0-9]{0,18}))";
constexpr std::string_view kFraction = R"((\.[0-9]{1,20}){0,1}([eE][-+]?[0-9]{1,2}){0,1})";
constexpr std::string_view kUnescaped = R"([^\x00-\x1f"\\\ud800-\udfff])";
// Half of a surrogate pair would not parse.
constexpr std::string_view kEscape = R"(\\(["\\/bfnrt]|u([0-9a-cefA-CEF][0-9a-fA-F]|[dD][0-7]|)"
                                     R"([dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F])[0-9a-fA-F]{2}))";
constexpr std::string_view kQuote = R"("\"")";

std::string regex(Rules& rules, std::string_view pattern) {
  return rules.add(std::format("Regex({})", literal(pattern)));
}

// Not one regular expression, since there a negated class admits overlong UTF-8.
std::string string_end(Rules& rules) {
  return rules.once("string end", [&] {
    return std::format("{0}* {1} | {0}* {2} {3}", kUnescaped, kQuote, regex(rules, kEscape), string_end(rules));
  });
}

std::string pair(Rules& rules, const std::string& key, const std::string& value) {
  return rules.add(std::format(R"({} ":" {} {})", key, rules.add(R"(" " | "")"), value));
}

std::optional<size_t> less(std::optional<size_t> limit, size_t used) {
  return limit.transform([&](size_t most) { return most - std::min(most, used); });
}

}  // namespace

JsonRules::JsonRules(Rules& rules, const Json& root, KeyOrder order)
    : rules_(rules),
      root_(root),
      order_(order),
      id_(rules.fresh_name()),
      space_(regex(rules, kSpace)),
      comma_(rules.add(std::format(R"("," {})", space_))),
      string_end_(string_end(rules)) {}

std::string JsonRules::value(const Json& schema) {
  if (!schema.is_object() || depth_ >= kMaxValueDepth || !rules_.can_afford(0)) return any_value();
  return rules_.once(id_ + schema.dump(), [&] {
    ++depth_;
    std::vector<std::string> choices;
    for (const FlatSchema& flat : alternatives(schema)) choices.push_back(flat_value(flat));
    --depth_;
    return choices.empty() ? any_value() : one_of(choices);
  });
}

std::string JsonRules::flat_value(const FlatSchema& schema) {
  std::vector<std::string> choices;
  if (const auto values = values_of(schema)) {
    for (const Json& allowed : *values) choices.push_back(literal(allowed.dump()));
  } else {
    for (const std::string& type : types_of(schema)) choices.push_back(typed_value(schema, type));
  }
  return choices.empty() ? any_value() : rules_.add(one_of(choices));
}

std::string JsonRules::any_value() {
  return rules_.once("any value", [&] {
    return flat_value({{"type", Json::array({"object", "array", "string", "number", "boolean", "null"})}});
  });
}

std::string JsonRules::typed_value(const FlatSchema& schema, const std::string& type) {
  if (type == "object") return object(schema);
  if (type == "array") return array(schema);
  if (type == "string") return string(schema);
  if (type == "boolean") return R"("true" | "false")";
  if (type == "null") return R"("null")";
  return number(schema, type == "integer");
}

std::string JsonRules::object(const FlatSchema& schema) {
  const ObjectSchema object = read_object(schema);
  std::vector<Member> members;
  members.reserve(object.properties.size() + 1);
  for (const auto& [name, property, required] : object.properties) {
    members.emplace_back(pair(rules_, literal(Json(name).dump()), value(property)),
                         required ? Member::Count::kRequired : Member::Count::kOptional);
  }
  std::vector<std::string> others;
  others.reserve(object.others.size());
  for (const auto& [key, other] : object.others) others.push_back(pair(rules_, other_key(object, key), value(other)));
  const size_t least = count_keyword(schema, "minProperties").value_or(0);
  const std::optional<size_t> most = count_keyword(schema, "maxProperties");
  if ((members.empty() && others.empty()) || most == 0) return R"("{}")";
  if (members.empty()) return enclose('{', list(one_of(others), least, most), least == 0, '}');
  if (!others.empty()) members.emplace_back(rules_.add(one_of(others)), Member::Count::kAny);
  const auto arrange = order_ == KeyOrder::kAny ? in_any_order : in_declared_order;
  return enclose('{', arrange(rules_, members, comma_), least == 0 && !has_required(members), '}');
}

std::string JsonRules::other_key(const ObjectSchema& object, const Json& key_schema) {
  std::string any_key = std::format("{} {}", kQuote, string_end_);
  if (!key_schema.is_null()) {
    const std::string key = value(key_schema);
    return key == any_value() ? any_key : key;
  }
  if (object.properties.empty() || !rules_.can_afford(0)) return any_key;
  OtherText other = {.banned = "\"\\", .rest = string_end_, .end = std::string(kQuote), .may_extend = true};
  for (char control = 0; control < ' '; ++control) other.banned += control;
  return std::format("{} {}", kQuote, avoiding(rules_, object.names(), other));
}

std::string JsonRules::array(const FlatSchema& schema) {
  const bool old_tuple = keyword(schema, "items").is_array();
  const Json& prefix = keyword(schema, old_tuple ? "items" : "prefixItems");
  const Json& rest = keyword(schema, old_tuple ? "additionalItems" : "items");
  const size_t least = count_keyword(schema, "minItems").value_or(0);
  std::optional<size_t> most = count_keyword(schema, "maxItems");
  // A tuple is written whole, and goes on only if its schema says how or says that it must.
  const size_t fixed = prefix.is_array() ? std::min(prefix.size(), most.value_or(prefix.size())) : 0;
  if (rest == false || (fixed > 0 && rest.is_null() && least <= fixed)) most = fixed;
  if (most == 0) return R"("[]")";
  if (fixed == 0) return enclose('[', list(value(rest), least, most), least == 0, ']');
  std::string items = value(prefix[0]);
  for (size_t i = 1; i < fixed; ++i) items += std::format(" {} {}", comma_, value(prefix[i]));
  const std::string more =
      repeat(rules_.add(std::format("{} {}", comma_, value(rest))), *less(least, fixed), less(most, fixed));
  return enclose('[', std::format("{} {}", items, more), false, ']');
}

// Of a pattern, a format and a length, the first that can be enforced is.
std::string JsonRules::string(const FlatSchema& schema) {
  if (const Json& pattern = keyword(schema, "pattern"); pattern.is_string()) {
    if (const auto rule = patterned_string(pattern)) return *rule;
  }
  if (const Json& format = keyword(schema, "format"); format.is_string()) {
    if (const auto rule = formatted_string(rules_, format)) return *rule;
  }
  const size_t least = count_keyword(schema, "minLength").value_or(0);
  const std::optional<size_t> most = count_keyword(schema, "maxLength");
  if (least == 0 && !most) return std::format("{} {}", kQuote, string_end_);
  if (most == 0) return literal("\"\"");
  const std::string character = rules_.add(std::format("{} | {}", kUnescaped, regex(rules_, kEscape)));
  const std::string counted = repeat(character, least, most.value_or(least));
  if (!most) return std::format("{} {} {}", kQuote, counted, string_end_);
  // The first choice adds no text, but XGrammar has quick masks for it.
  return std::format("{0} ({1}{{{2},{3}}} {0} | {4} {0})", kQuote, kUnescaped, std::min(least, *most), *most, counted);
}

// A pattern that may match anywhere is not enforced: that would keep the string open until it happened to match.
std::optional<std::string> JsonRules::patterned_string(const std::string& pattern) {
  if (!pattern.starts_with('^')) return std::nullopt;
  const bool whole = pattern.ends_with('$') && !pattern.ends_with("\\$");
  return matching_text(rules_, pattern).transform([&](const std::string& text) {
    return std::format("{} {} {}", kQuote, text, whole ? kQuote : string_end_);
  });
}

std::string JsonRules::number(const FlatSchema& schema, bool integer) {
  if (const auto rule = bounded_number(rules_, schema, integer)) return *rule;
  return regex(rules_, std::format("{}{}", kInteger, integer ? "" : kFraction));
}

std::string JsonRules::list(const std::string& item, size_t least, std::optional<size_t> most) const {
  return std::format("{} {}", item,
                     repeat(rules_.add(std::format("{} {}", comma_, item)), *less(least, 1), less(most, 1)));
}

std::string JsonRules::enclose(char open, const std::string& inside, bool may_be_empty, char close) const {
  return std::format(R"("{}" {} ({} {}){} "{}")", open, space_, inside, space_, may_be_empty ? "?" : "", close);
}

}  // namespace gallop::ebnf
