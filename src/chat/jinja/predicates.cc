// Jinja's tests: what may follow `is`.
#include "chat/jinja/builtins.h"
#include "chat/jinja/operators.h"
#include "chat/jinja/printing.h"
#include "chat/jinja/strings.h"

namespace gallop::jinja {

namespace {

template <class... Kinds>
bool is_any_of(const Value& value) {
  return (value.is<Kinds>() || ...);
}

bool is_defined(const Value& value) { return !value.is<Undefined>(); }

bool is_sequence(const Value& value) {
  const auto* list = value.as<List>();
  return list != nullptr ? list->kind != List::Kind::kGenerator : is_any_of<Undefined, Text, Dict>(value);
}

// Python's `is`. Equal scalars count as one object.
bool is_same(const Value& a, const Value& b) {
  return a.type_name() == b.type_name() && a.as<List>() == b.as<List>() && a.as<Dict>() == b.as<Dict>() && a == b;
}

bool is_divisible(const Value& number, const Value& divisor) { return !modulo(number, divisor).is_true(); }

template <bool Flag>
bool is_exactly(const Value& value) {
  return is_same(value, Flag);
}

template <bool Even>
bool has_parity(const Value& value) {
  return is_divisible(value, Integer{2}) == Even;
}

template <bool (*Holds)(std::string_view)>
bool as_text(const Value& value) {
  return Holds(to_text(value).view());
}

template <bool (*Holds)(const Value&)>
Value unary(const Value& self, const Arguments& /*arguments*/) {
  return Holds(self);
}

template <bool (*Holds)(const Value&, const Value&)>
Value binary(const Value& self, const Arguments& arguments) {
  return Holds(self, arguments.require(0, "other"));
}

constexpr NamedBuiltin kTests[] = {
    {"!=", binary<is_unequal>},
    {"<", binary<is_less>},
    {"<=", binary<is_at_most>},
    {"==", binary<is_equal>},
    {">", binary<is_greater>},
    {">=", binary<is_at_least>},
    {"boolean", unary<is_any_of<bool>>},
    {"callable", unary<is_any_of<Undefined, Function, Loop>>},
    {"defined", unary<is_defined>},
    {"divisibleby", binary<is_divisible>},
    {"eq", binary<is_equal>},
    {"equalto", binary<is_equal>},
    {"even", unary<has_parity<true>>},
    {"false", unary<is_exactly<false>>},
    {"float", unary<is_any_of<double>>},
    {"ge", binary<is_at_least>},
    {"greaterthan", binary<is_greater>},
    {"gt", binary<is_greater>},
    {"in", binary<is_in>},
    {"integer", unary<is_any_of<Integer>>},
    {"iterable", unary<is_any_of<Undefined, Text, List, Dict>>},
    {"le", binary<is_at_most>},
    {"lessthan", binary<is_less>},
    {"lower", unary<as_text<is_all_lower>>},
    {"lt", binary<is_less>},
    {"mapping", unary<is_any_of<Dict>>},
    {"ne", binary<is_unequal>},
    {"none", unary<is_any_of<None>>},
    {"number", unary<is_any_of<bool, Integer, double>>},
    {"odd", unary<has_parity<false>>},
    {"sameas", binary<is_same>},
    {"sequence", unary<is_sequence>},
    {"string", unary<is_any_of<Text>>},
    {"true", unary<is_exactly<true>>},
    {"undefined", unary<is_any_of<Undefined>>},
    {"upper", unary<as_text<is_all_upper>>},
};

}  // namespace

Builtin find_test(std::string_view name) { return find_builtin(kTests, name); }

}  // namespace gallop::jinja
