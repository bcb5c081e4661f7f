// The methods of Python's values. Those that would change a list or a mapping are absent, as in Jinja's sandbox.
#include "base/error.h"
#include "chat/jinja/access.h"
#include "chat/jinja/builtins.h"
#include "chat/jinja/formatting.h"
#include "chat/jinja/strings.h"

namespace gallop::jinja {

namespace {

template <Text (*Change)(const Text&)>
Value on_string(const Value& self, const Arguments& /*arguments*/) {
  return Change(self.text());
}

template <bool (*Holds)(std::string_view)>
Value holds(const Value& self, const Arguments& /*arguments*/) {
  return Holds(self.text().view());
}

template <bool (*Holds)(std::string_view)>
bool throughout(std::string_view text) {
  Budget::spend(text.size());
  return !text.empty() && std::ranges::all_of(characters(text), Holds);
}

bool is_alphanumeric(std::string_view character) { return is_letter(character) || is_digit(character); }

Text title_letters(const Text& text) {
  return title(text, [](std::string_view character) { return !is_upper(character) && !is_lower(character); });
}

// The part of a string that the optional arguments `start` and `end` select.
Value window(const Value& self, const Arguments& arguments) {
  if (arguments.positional.size() < 2) return self;
  return get_slice(self, arguments.get(1, "start"), arguments.get(2, "end"), None());
}

template <Side End>
bool has_affix(const Value& text, const Value& affix) {
  Budget::spend_on_bytes(affix.text().size());
  const std::string_view whole = text.text().view();
  return End == Side::kLeft ? whole.starts_with(affix.text().view()) : whole.ends_with(affix.text().view());
}

template <Side End>
Value affix_method(const Value& self, const Arguments& arguments) {
  const Value text = window(self, arguments);
  const Value affix = arguments.require(0, "affix");
  if (!affix.is<List>()) return has_affix<End>(text, affix);
  return std::ranges::any_of(affix.as<List>()->items, [&](const Value& one) { return has_affix<End>(text, one); });
}

template <Side End>
Value remove_method(const Value& self, const Arguments& arguments) {
  const Value affix = arguments.require(0, "affix");
  if (!has_affix<End>(self, affix)) return self;
  const size_t size = affix.text().size();
  return self.text().extract(self.text().view().substr(End == Side::kLeft ? size : 0, self.text().size() - size));
}

template <Side From>
Value position_method(const Value& self, const Arguments& arguments) {
  const Value text = window(self, arguments);
  const size_t found = find(text.text().view(), arguments.require(0, "sub").text().view(), From);
  if (found == std::string_view::npos) return Integer{-1};
  const Integer skipped = length(get_slice(self, None(), arguments.get(1, "start", Integer{0}), None()));
  return skipped + std::ranges::distance(characters(text.text().view().substr(0, found)));
}

Value count_substrings(const Value& self, const Arguments& arguments) {
  const Value text = window(self, arguments);
  const Value needle = arguments.require(0, "sub");
  return needle.text().size() == 0 ? length(text) + 1 : Integer{split(text.text(), needle, -1).size()} - 1;
}

Value format_method(const Value& self, const Arguments& arguments) { return format_braces(self.text(), arguments); }

Value join_method(const Value& self, const Arguments& arguments) {
  return join(arguments.require(0, "iterable").iterate()->items, self.text());
}

Value replace_method(const Value& self, const Arguments& arguments) {
  return replace(self.text(), arguments.require(0, "old").text().view(), arguments.require(1, "new").text(),
                 arguments.get(2, "count", Integer{-1}).integer());
}

template <Side From>
Value split_method(const Value& self, const Arguments& arguments) {
  return List{split(self.text(), arguments.get(0, "sep"), arguments.get(1, "maxsplit", Integer{-1}).integer(), From)};
}

Value splitlines_method(const Value& self, const Arguments& /*arguments*/) { return List{split_lines(self.text())}; }

template <Side From>
Value strip_method(const Value& self, const Arguments& arguments) {
  return strip(self.text(), From, arguments.get(0, "chars"));
}

constexpr NamedBuiltin kStringMethods[] = {
    {"capitalize", on_string<capitalize>},
    {"count", count_substrings},
    {"endswith", affix_method<Side::kRight>},
    {"find", position_method<Side::kLeft>},
    {"format", format_method},
    {"isalnum", holds<throughout<is_alphanumeric>>},
    {"isalpha", holds<throughout<is_letter>>},
    {"isdigit", holds<throughout<is_digit>>},
    {"islower", holds<is_all_lower>},
    {"isspace", holds<throughout<is_space>>},
    {"isupper", holds<is_all_upper>},
    {"join", join_method},
    {"lower", on_string<lower>},
    {"lstrip", strip_method<Side::kLeft>},
    {"removeprefix", remove_method<Side::kLeft>},
    {"removesuffix", remove_method<Side::kRight>},
    {"replace", replace_method},
    {"rfind", position_method<Side::kRight>},
    {"rsplit", split_method<Side::kRight>},
    {"rstrip", strip_method<Side::kRight>},
    {"split", split_method<Side::kLeft>},
    {"splitlines", splitlines_method},
    {"startswith", affix_method<Side::kLeft>},
    {"strip", strip_method<Side::kBoth>},
    {"title", on_string<title_letters>},
    {"upper", on_string<upper>},
};

Value get_method(const Value& self, const Arguments& arguments) {
  const Value* value = self.dict().find(arguments.require(0, "key"));
  return value != nullptr ? *value : arguments.get(1, "default", None());
}

Value items_method(const Value& self, const Arguments& /*arguments*/) { return List{pairs_of(self.dict())}; }

Value keys_method(const Value& self, const Arguments& /*arguments*/) { return *self.iterate(); }

Value values_method(const Value& self, const Arguments& /*arguments*/) {
  return List{Values(std::from_range, self.dict().entries() | std::views::values)};
}

constexpr NamedBuiltin kDictMethods[] = {
    {"get", get_method}, {"items", items_method}, {"keys", keys_method}, {"values", values_method}};

Value count_items(const Value& self, const Arguments& arguments) {
  return Integer{std::ranges::count(self.as<List>()->items, arguments.require(0, "value"))};
}

Value index_method(const Value& self, const Arguments& arguments) {
  const Values& items = self.as<List>()->items;
  const auto found = std::ranges::find(items, arguments.require(0, "value"));
  if (found == items.end()) fail("the value is not in the list");
  return Integer{found - items.begin()};
}

constexpr NamedBuiltin kListMethods[] = {{"count", count_items}, {"index", index_method}};

Value cycle_method(const Value& self, const Arguments& arguments) {
  if (arguments.positional.empty()) fail("there is nothing to cycle through");
  return arguments.positional[self.as<Loop>()->index % arguments.positional.size()];
}

constexpr NamedBuiltin kLoopMethods[] = {{"cycle", cycle_method}};

}  // namespace

Builtin find_method(const Value& object, std::string_view name) {
  if (object.is<Text>()) return find_builtin(kStringMethods, name);
  if (object.is<Dict>()) return find_builtin(kDictMethods, name);
  if (object.is<List>()) return find_builtin(kListMethods, name);
  return object.is<Loop>() ? find_builtin(kLoopMethods, name) : nullptr;
}

}  // namespace gallop::jinja
