#include <cmath>
#include <format>

#include "base/error.h"
#include "chat/jinja/access.h"
#include "chat/jinja/builtins.h"
#include "chat/jinja/formatting.h"
#include "chat/jinja/operators.h"
#include "chat/jinja/printing.h"
#include "chat/jinja/strings.h"

namespace gallop::jinja {

namespace {

template <Text (*Change)(const Text&)>
Value on_text(const Value& self, const Arguments& /*arguments*/) {
  return Change(to_text(self));
}

Text as_markup(const Text& text) {
  Text markup = text;
  markup.is_markup = true;
  return markup;
}

// Not the same words as those of the method `title`.
Text title_words(const Text& text) {
  return title(text, [](std::string_view character) {
    return is_space(character) || std::string_view("-({[<").contains(character);
  });
}

// A string, or a number of spaces.
Text indentation(const Value& width) { return width.is<Text>() ? width.text() : multiply(Text(" "), width).text(); }

Value abs_filter(const Value& self, const Arguments& /*arguments*/) {
  return multiply(self, Integer{self.number() < 0 ? -1 : 1});
}

Value default_filter(const Value& self, const Arguments& arguments) {
  const bool absent = self.is<Undefined>() || (arguments.get(1, "boolean").is_true() && !self.is_true());
  return absent ? arguments.get(0, "default_value", Text()) : self;
}

std::optional<double> read_number(const Value& value) {
  if (const auto* text = value.as<Text>()) return parse_float(text->view());
  if (value.is<Undefined>()) value.reject("a number");
  return value.is_number() ? std::optional(value.number()) : std::nullopt;
}

Value float_filter(const Value& self, const Arguments& arguments) {
  const std::optional<double> number = read_number(self);
  return number ? *number : arguments.get(0, "default", 0.0);
}

Value int_filter(const Value& self, const Arguments& arguments) {
  if (self.is_integer()) return self.integer();
  if (const auto* text = self.as<Text>()) {
    const auto base = static_cast<int>(arguments.get(1, "base", Integer{10}).integer());
    if (const auto integer = parse_integer(text->view(), base)) return *integer;
  }
  const std::optional<double> number = read_number(self);
  return number && std::isfinite(*number) ? truncate(*number) : arguments.get(0, "default", Integer{0});
}

Value format_filter(const Value& self, const Arguments& arguments) {
  return format_percent(to_text(self), List{arguments.positional, List::Kind::kTuple});
}

Value indent_filter(const Value& self, const Arguments& arguments) {
  const Text margin = indentation(arguments.get(0, "width", Integer{4}));
  const bool indent_blank = arguments.get(2, "blank").is_true();
  const Values lines = split_lines(Text(self.text()).append("\n"));
  Text out = arguments.get(1, "first").is_true() ? margin : Text();
  out.append(lines.front().text());
  for (const Value& line : lines | std::views::drop(1)) {
    out.append("\n");
    if (indent_blank || line.is_true()) out.append(margin);
    out.append(line.text());
  }
  return out;
}

Value length_filter(const Value& self, const Arguments& /*arguments*/) { return length(self); }

Value replace_filter(const Value& self, const Arguments& arguments) {
  const Value count = arguments.get(2, "count");
  return replace(to_text(self), to_text(arguments.require(0, "old")).view(), to_text(arguments.require(1, "new")),
                 count.is_given() ? count.integer() : -1);
}

Value round_filter(const Value& self, const Arguments& arguments) {
  const auto places =
      static_cast<int>(std::clamp<Integer>(arguments.get(0, "precision", Integer{0}).integer(), -30, 30));
  const Value method = arguments.get(1, "method", Text("common"));
  const double scale = std::pow(10.0, places);
  if (method == Text("ceil")) return std::ceil(self.number() * scale) / scale;
  if (method == Text("floor")) return std::floor(self.number() * scale) / scale;
  if (method != Text("common")) fail("the method of rounding must be common, ceil or floor");
  if (places < 0) {
    const double rounded = std::nearbyint(self.number() * scale) * std::pow(10.0, -places);
    return self.is_integer() ? truncate(rounded) : rounded;
  }
  // Printing rounds the exact value, as Python does; scaling first would round twice.
  return self.is_integer() ? self : *parse_float(std::format("{:.{}f}", self.number(), places));
}

Value string_filter(const Value& self, const Arguments& /*arguments*/) {
  return self.is<Text>() ? self : to_text(self);
}

// As the `transformers` library defines it, not as Jinja does.
Value tojson_filter(const Value& self, const Arguments& arguments) {
  JsonStyle style{.ascii_only = arguments.get(0, "ensure_ascii").is_true(),
                  .sort_keys = arguments.get(3, "sort_keys").is_true()};
  if (const Value indent = arguments.get(1, "indent"); indent.is_given()) {
    style.indent = indentation(indent);
    style.item_separator = Text(",");
  }
  if (const Value separators = arguments.get(2, "separators"); separators.is_given()) {
    style.item_separator = get_item(separators, Integer{0}).text();
    style.key_separator = get_item(separators, Integer{1}).text();
  }
  return to_json(self, style);
}

Value trim_filter(const Value& self, const Arguments& arguments) {
  return strip(to_text(self), Side::kBoth, arguments.get(0, "chars"));
}

constexpr NamedBuiltin kFilters[] = {
    {"abs", abs_filter},
    {"capitalize", on_text<capitalize>},
    {"count", length_filter},
    {"d", default_filter},
    {"default", default_filter},
    {"e", on_text<escape_html>},
    {"escape", on_text<escape_html>},
    {"float", float_filter},
    {"format", format_filter},
    {"indent", indent_filter},
    {"int", int_filter},
    {"length", length_filter},
    {"lower", on_text<lower>},
    {"replace", replace_filter},
    {"round", round_filter},
    {"safe", on_text<as_markup>},
    {"string", string_filter},
    {"title", on_text<title_words>},
    {"tojson", tojson_filter},
    {"trim", trim_filter},
    {"upper", on_text<upper>},
};

}  // namespace

Builtin find_filter(std::string_view name) {
  const Builtin filter = find_builtin(kFilters, name);
  return filter != nullptr ? filter : find_sequence_filter(name);
}

}  // namespace gallop::jinja
