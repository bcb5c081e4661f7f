#include "chat/grammar/scalars.h"

#include <xgrammar/grammar.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <format>
#include <ranges>
#include <string_view>

#include "sampling/gbnf.h"

namespace gallop::ebnf {
namespace {

constexpr size_t kLongestPattern = 512;
constexpr size_t kWorkPerScalar = size_t{32} << 10;
// These stand in for a missing bound, so that digits cannot go on for ever.
constexpr int64_t kLargestInteger = 8'999'999'999'999'999'999;
constexpr int64_t kLargestReal = 999'999'999'999'999;
// What Rules::once keeps for a schema that XGrammar cannot convert. It is never part of a grammar.
constexpr std::string_view kUnconverted = ".unconverted";

// Empty if XGrammar refuses the schema.
std::string converted(Rules& rules, const Json& schema) {
  if (!rules.can_afford(kWorkPerScalar)) return {};
  try {
    return xgrammar::Grammar::FromJSONSchema(schema.dump()).ToString();
  } catch (const std::exception&) {
    return {};
  }
}

// Adds XGrammar's rules under names of their own, without the general ones that it always writes.
std::string adopt(Rules& rules, std::string_view ebnf) {
  const std::string prefix = rules.fresh_name() + "-";
  std::string renamed;
  for (const auto line : ebnf | std::views::split('\n')) {
    if (std::string_view(line).starts_with("basic_")) continue;
    for (std::string_view rest(line); !rest.empty();) {
      const std::string_view lexeme = first_lexeme(rest);
      if (lexeme.starts_with("basic_")) return std::string(kUnconverted);
      renamed.append(lexeme.starts_with("root") ? prefix : "").append(lexeme);
      rest.remove_prefix(lexeme.size());
    }
    renamed += '\n';
  }
  if (renamed.empty()) return std::string(kUnconverted);
  rules.append(renamed);
  return prefix + "root";
}

std::optional<std::string> if_converted(const std::string& rule) {
  return rule == kUnconverted ? std::nullopt : std::optional(rule);
}

std::optional<std::string> scalar(Rules& rules, const Json& schema) {
  return if_converted(rules.once(schema.dump(), [&] { return adopt(rules, converted(rules, schema)); }));
}

// Copies one bound, in its inclusive and exclusive forms. For an integer it is rounded inwards.
bool copy_bound(const Json& from, Json& to, const char* inclusive, const char* exclusive, int outwards) {
  const bool integer = to["type"] == "integer";
  const int64_t largest = integer ? kLargestInteger : kLargestReal;
  bool copied = false;
  for (const char* name : {inclusive, exclusive}) {
    const Json& value = keyword(from, name);
    if (!value.is_number() || std::abs(value.get<double>()) >= static_cast<double>(largest)) continue;
    const double real = value.get<double>();
    // XGrammar writes six decimals, and between finer bounds it may find no number at all.
    if (!integer && std::round(real * 1e5) / 1e5 != real) continue;
    copied = true;
    if (integer && real != std::trunc(real)) {
      to[inclusive] = static_cast<int64_t>(outwards * std::floor(outwards * real));
    } else {
      // Draft 4 marks an exclusive bound with a flag.
      to[keyword(from, exclusive) == true ? exclusive : name] = integer ? Json(value.get<int64_t>()) : value;
    }
  }
  if (!copied) to[inclusive] = outwards * largest;
  return copied;
}

// XGrammar gets "?" after a group wrong, but not "{0,1}".
std::string with_counted_options(std::string_view pattern) {
  std::string result;
  std::string_view previous;
  while (!pattern.empty()) {
    const size_t length = pattern[0] == '[' ? first_lexeme(pattern).size() : pattern[0] == '\\' ? 2 : 1;
    const std::string_view part = pattern.substr(0, length);
    result += previous == ")" && part == "?" ? "{0,1}" : part;
    pattern.remove_prefix(part.size());
    previous = part;
  }
  return result;
}

}  // namespace

std::optional<std::string> bounded_number(Rules& rules, const FlatSchema& schema, bool integer) {
  Json bounds = {{"type", integer ? "integer" : "number"}};
  const bool has_floor = copy_bound(schema, bounds, "minimum", "exclusiveMinimum", -1);
  const bool has_ceiling = copy_bound(schema, bounds, "maximum", "exclusiveMaximum", 1);
  if (!has_floor && !has_ceiling) return std::nullopt;
  // XGrammar lists the multiples if they are few, and otherwise ignores the keyword.
  if (const Json& step = keyword(schema, "multipleOf"); integer && step.is_number_integer() && step > 0) {
    bounds["multipleOf"] = step;
  }
  return scalar(rules, bounds);
}

std::optional<std::string> formatted_string(Rules& rules, const std::string& format) {
  return scalar(rules, {{"type", "string"}, {"format", format}});
}

std::optional<std::string> matching_text(Rules& rules, const std::string& pattern) {
  // Look-around is beyond a grammar, and a pattern that speaks of line ends is for a text that needs escapes.
  const auto occurs = [&](const char* part) { return pattern.contains(part); };
  if (pattern.size() > kLongestPattern ||
      std::ranges::any_of(std::array{"(?=", "(?!", "(?<", "\\n", "\\s\\S", "\\S\\s"}, occurs)) {
    return std::nullopt;
  }
  const Json schema = {{"type", "string"}, {"pattern", with_counted_options(pattern)}};
  return if_converted(rules.once(schema.dump(), [&] {
    // Where XGrammar finds no automaton, its other way of converting can break out of the string.
    const bool has_automaton = converted(rules, schema).contains(", json_string=true)");
    return has_automaton ? std::format("Regex({}, json_string=true)", literal(schema["pattern"].get<std::string>()))
                         : std::string(kUnconverted);
  }));
}

}  // namespace gallop::ebnf
