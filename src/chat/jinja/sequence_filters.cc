#include "base/error.h"
#include "chat/jinja/access.h"
#include "chat/jinja/builtins.h"
#include "chat/jinja/operators.h"
#include "chat/jinja/printing.h"
#include "chat/jinja/strings.h"

namespace gallop::jinja {

namespace {

Value generator(Values items) { return List{std::move(items), List::Kind::kGenerator}; }

// For the filters that take any false value, such as none, for an empty sequence.
Values items_if_any(const Value& sequence) { return sequence.is_true() ? sequence.iterate()->items : Values(); }

// Follows a path such as "function.name" or "calls.0". With no path, it gives the item itself.
Value follow(Value item, const Value& path) {
  if (!path.is<Text>()) return path.is_given() ? get_item(item, path) : item;
  for (const Value& part : split(path.text(), Text("."), -1)) {
    const std::optional<Integer> index = parse_integer(part.text().view(), 10);
    item = get_item(item, index ? *index : part);
  }
  return item;
}

// Calls the filter or test that the first argument names, with the other arguments.
Value call_named(Builtin (*find)(std::string_view), const Value& operand, const Arguments& arguments) {
  const Budget::Level level;
  const Value name = arguments.require(0, "name");
  const Builtin builtin = find(name.text().view());
  if (builtin == nullptr) fail("there is no filter or test named '{:.100}'", name.text().view());
  return builtin(operand, arguments.after(1));
}

// Each item as the second of a pair whose first is the key to compare it by.
MeteredVector<Dict::Entry> with_keys(const Values& items, const Value& path, const Value& case_sensitive) {
  MeteredVector<Dict::Entry> keyed;
  for (const Value& item : items) {
    const Value key = follow(item, path);
    keyed.emplace_back(key.is<Text>() && !case_sensitive.is_true() ? lower(key.text()) : key, item);
  }
  return keyed;
}

Value sorted(MeteredVector<Dict::Entry> keyed, const Value& reverse) {
  const auto precedes = reverse.is_true() ? is_greater : is_less;
  std::ranges::stable_sort(
      keyed, [&](const Value& a, const Value& b) { return a != b && precedes(a, b); }, &Dict::Entry::first);
  return List{Values(std::from_range, keyed | std::views::values)};
}

Value dictsort_filter(const Value& self, const Arguments& arguments) {
  const Integer by = arguments.get(1, "by") == Text("value") ? 1 : 0;
  return sorted(with_keys(pairs_of(self.dict()), by, arguments.get(0, "case_sensitive")), arguments.get(2, "reverse"));
}

Value sort_filter(const Value& self, const Arguments& arguments) {
  return sorted(with_keys(self.iterate()->items, arguments.get(2, "attribute"), arguments.get(1, "case_sensitive")),
                arguments.get(0, "reverse"));
}

template <bool (*Precedes)(const Value&, const Value&)>
Value extreme_filter(const Value& self, const Arguments& arguments) {
  const auto keyed =
      with_keys(self.iterate()->items, arguments.get(1, "attribute"), arguments.get(0, "case_sensitive"));
  return keyed.empty() ? Value() : std::ranges::min_element(keyed, Precedes, &Dict::Entry::first)->second;
}

Value unique_filter(const Value& self, const Arguments& arguments) {
  Dict firsts;
  for (const auto& [key, item] :
       with_keys(self.iterate()->items, arguments.get(1, "attribute"), arguments.get(0, "case_sensitive"))) {
    if (firsts.find(key) == nullptr) firsts.set(key, item);
  }
  return generator(Values(std::from_range, firsts.entries() | std::views::values));
}

template <int Index>
Value end_filter(const Value& self, const Arguments& /*arguments*/) {
  return get_item(self.is<Text>() || self.is<List>() ? self : *self.iterate(), Integer{Index});
}

Value items_filter(const Value& self, const Arguments& /*arguments*/) {
  return generator(self.is<Undefined>() ? Values() : pairs_of(self.dict()));
}

Value join_filter(const Value& self, const Arguments& arguments) {
  Values strings = self.iterate()->items;
  for (Value& item : strings) item = to_text(follow(item, arguments.get(1, "attribute")));
  return join(strings, to_text(arguments.get(0, "d")));
}

Value list_filter(const Value& self, const Arguments& /*arguments*/) { return List{self.iterate()->items}; }

Value map_filter(const Value& self, const Arguments& arguments) {
  Values items = items_if_any(self);
  if (!arguments.positional.empty()) {
    for (Value& item : items) item = call_named(find_filter, item, arguments);
    return generator(std::move(items));
  }
  const Value fallback = arguments.get(Arguments::kNameOnly, "default");
  for (Value& item : items) {
    item = follow(item, arguments.require(Arguments::kNameOnly, "attribute"));
    if (item.is<Undefined>() && fallback.is_given()) item = fallback;
  }
  return generator(std::move(items));
}

Value reverse_filter(const Value& self, const Arguments& /*arguments*/) {
  Values items = self.iterate()->items;
  std::ranges::reverse(items);
  return self.is<Text>() ? join(items, Text()) : generator(std::move(items));
}

Value keep_where(const Value& sequence, const Value& path, const Arguments& test, bool outcome) {
  Values items = items_if_any(sequence);
  std::erase_if(items, [&](const Value& item) {
    const Value operand = follow(item, path);
    return (test.positional.empty() ? operand : call_named(find_test, operand, test)).is_true() != outcome;
  });
  return generator(std::move(items));
}

template <bool Outcome>
Value select_filter(const Value& self, const Arguments& arguments) {
  return keep_where(self, None(), arguments, Outcome);
}

template <bool Outcome>
Value selectattr_filter(const Value& self, const Arguments& arguments) {
  return keep_where(self, arguments.require(0, "attribute"), arguments.after(1), Outcome);
}

Value sum_filter(const Value& self, const Arguments& arguments) {
  Value sum = arguments.get(1, "start", Integer{0});
  const auto sequence = self.iterate();
  for (const Value& item : sequence->items) sum = add(sum, follow(item, arguments.get(0, "attribute")));
  return sum;
}

constexpr NamedBuiltin kSequenceFilters[] = {
    {"dictsort", dictsort_filter},
    {"first", end_filter<0>},
    {"items", items_filter},
    {"join", join_filter},
    {"last", end_filter<-1>},
    {"list", list_filter},
    {"map", map_filter},
    {"max", extreme_filter<is_greater>},
    {"min", extreme_filter<is_less>},
    {"reject", select_filter<false>},
    {"rejectattr", selectattr_filter<false>},
    {"reverse", reverse_filter},
    {"select", select_filter<true>},
    {"selectattr", selectattr_filter<true>},
    {"sort", sort_filter},
    {"sum", sum_filter},
    {"unique", unique_filter},
};

}  // namespace

Builtin find_sequence_filter(std::string_view name) { return find_builtin(kSequenceFilters, name); }

}  // namespace gallop::jinja
