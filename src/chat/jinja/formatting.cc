#include "chat/jinja/formatting.h"

#include <algorithm>
#include <format>

#include "base/error.h"
#include "chat/jinja/operators.h"
#include "chat/jinja/printing.h"
#include "chat/jinja/strings.h"

namespace gallop::jinja {

namespace {

constexpr std::string_view kDigits = "0123456789";

// std::format's specifications are modelled on Python's, so it can do the work.
Text format_field(const Value& value, std::string_view spec) {
  if (spec.empty()) return to_text(value);
  const auto is_ascii_digit = [](char byte, int) { return kDigits.contains(byte); };
  if (!std::ranges::search_n(spec, 4, 0, is_ascii_digit).empty())
    fail("a field's width and precision must be under 1000");
  const std::string pattern = std::format("{{:{}}}", spec);
  const auto apply = [&](auto argument) { return std::vformat(pattern, std::make_format_args(argument)); };
  try {
    if (value.is<double>() || spec.find_last_of("efgEFG") == spec.size() - 1) return Text(apply(value.number()));
    if (value.is_integer()) return Text(apply(value.integer()));
    Budget::spend(value.text().size());
    return Text(apply(value.text().view()), !value.text().quoted().empty());
  } catch (const std::format_error&) {
    fail("cannot format {} as '{:.100}'", value.type_name(), spec);
  }
}

// `conversion` is what follows a percent sign, such as "-8s" or "05.1f".
Text format_conversion(const Value& value, std::string_view conversion) {
  const char type = conversion.back();
  const bool left = conversion.starts_with('-');
  const std::string_view size = conversion.substr(left ? 1 : 0, conversion.size() - (left ? 2 : 1));
  if (type == 's' || type == 'r') {
    const Text text = type == 's' ? to_text(value) : repr(value);
    return size.empty() ? text : format_field(text, std::format("{}{}", left ? '<' : '>', size));
  }
  const bool whole = type == 'd' || type == 'i';
  return format_field(whole ? truncate(value) : value,
                      std::format("{}{}{}", left ? "<" : "", size, whole ? 'd' : type));
}

// `field` is what stands between braces, such as "", "0", "name!r" or ":>4".
Text format_replacement(std::string_view field, const Arguments& arguments, size_t& next) {
  const size_t colon = std::min(field.find(':'), field.size());
  std::string_view name = field.substr(0, colon);
  const bool as_repr = name.ends_with("!r");
  if (as_repr || name.ends_with("!s")) name.remove_suffix(2);
  const auto position =
      name.empty() ? next++ : static_cast<size_t>(parse_integer(name, 10).value_or(Arguments::kNameOnly));
  const Value value = arguments.require(position, name);
  return format_field(as_repr ? repr(value) : value, field.substr(std::min(colon + 1, field.size())));
}

// Copies `pattern` up to each of the `marks`. A doubled mark stands for itself; at any other, `expand(rest, out)`
// appends a field and returns how many bytes of the pattern it took.
Text expand_fields(const Text& pattern, std::string_view marks, auto expand) {
  Budget::spend(pattern.size());
  Text out;
  std::string_view rest = pattern.view();
  for (size_t mark = 0; (mark = rest.find_first_of(marks)) != kNotFound;) {
    const bool doubled = mark + 1 < rest.size() && rest[mark + 1] == rest[mark];
    out.append_part(pattern, rest.substr(0, doubled ? mark + 1 : mark));
    rest.remove_prefix(mark + (doubled ? 2 : expand(rest.substr(mark), out)));
  }
  out.append_part(pattern, rest);
  return out;
}

}  // namespace

Text format_percent(const Text& pattern, const Value& values) {
  const auto* tuple = values.as<List>();
  const Values items = tuple != nullptr && tuple->kind == List::Kind::kTuple ? tuple->items : Values{values};
  size_t next = 0;
  Text formatted = expand_fields(pattern, "%", [&](std::string_view rest, Text& out) {
    const size_t type = rest.find_first_not_of("0123456789.+-# ", 1);
    if (type == kNotFound) fail("a format ends in the middle of a field");
    if (next == items.size()) fail("a format has more fields than values");
    out.append(format_conversion(items[next++], rest.substr(1, type)));
    return type + 1;
  });
  if (next < items.size()) fail("a format has fewer fields than values");
  return formatted;
}

Text format_braces(const Text& pattern, const Arguments& arguments) {
  size_t next = 0;
  return expand_fields(pattern, "{}", [&](std::string_view rest, Text& out) {
    const size_t close = rest.find('}');
    if (close == 0 || close == kNotFound) fail("a format has an unmatched brace");
    out.append(format_replacement(rest.substr(1, close - 1), arguments, next));
    return close + 1;
  });
}

}  // namespace gallop::jinja
