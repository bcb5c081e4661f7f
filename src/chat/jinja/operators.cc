#include "chat/jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <compare>

#include "base/error.h"
#include "chat/jinja/formatting.h"
#include "chat/jinja/printing.h"
#include "chat/jinja/strings.h"

namespace gallop::jinja {

namespace {

// Kept well inside Integer's range, so that a sum, a negation or a quotient cannot overflow.
constexpr double kIntegerLimit = 1e37;

void check_size(double estimate) {
  if (!(std::abs(estimate) < kIntegerLimit)) fail("an integer is too large");
}

Value arithmetic(const Value& a, const Value& b, auto operation) {
  const double estimate = operation(a.number(), b.number());
  if (!a.is_integer() || !b.is_integer()) return estimate;
  check_size(estimate);
  return operation(a.integer(), b.integer());
}

void check_divisor(const Value& divisor) {
  if (divisor.number() == 0) fail("division by zero");
}

// A remainder in Python has the sign of the divisor.
template <class T>
T floored(T remainder, T divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

Text add_texts(const Text& a, const Text& b) {
  if (a.is_markup != b.is_markup) return add_texts(escape_html(a), escape_html(b));
  Text sum;
  sum.reserve(a.size() + b.size());
  sum.append(a).append(b).is_markup = a.is_markup;
  return sum;
}

Value repeat(const Value& sequence, Integer count) {
  Budget::spend(static_cast<size_t>(std::clamp<Integer>(count, 0, INT64_MAX)));
  if (const auto* list = sequence.as<List>()) {
    List repeated{.kind = list->kind};
    for (Integer i = 0; i < count; ++i) repeated.items.append_range(list->items);
    return repeated;
  }
  Text repeated;
  for (Integer i = 0; i < count; ++i) repeated.append(sequence.text());
  return repeated;
}

std::partial_ordering compare(const Value& a, const Value& b) {
  const Budget::Level level;
  if (a.is_integer() && b.is_integer()) return a.integer() <=> b.integer();
  if (const auto* text = a.as<Text>()) {
    Budget::spend_on_bytes(std::min(text->size(), b.text().size()));
    return text->view() <=> b.text().view();
  }
  if (!a.is<List>() || !b.is<List>()) return a.number() <=> b.number();
  const Values& left = a.as<List>()->items;
  const Values& right = b.as<List>()->items;
  const auto [x, y] = std::ranges::mismatch(left, right);
  return x != left.end() && y != right.end() ? compare(*x, *y) : left.size() <=> right.size();
}

}  // namespace

Value add(const Value& a, const Value& b) {
  if (a.is<Text>()) return add_texts(a.text(), b.text());
  if (!a.is<List>()) return arithmetic(a, b, std::plus());
  if (!b.is<List>()) b.reject("a list");
  List sum = *a.as<List>();
  sum.items.append_range(b.as<List>()->items);
  return sum;
}

Value subtract(const Value& a, const Value& b) { return arithmetic(a, b, std::minus()); }

Value multiply(const Value& a, const Value& b) {
  if (a.is<Text>() || a.is<List>()) return repeat(a, b.integer());
  if (b.is<Text>() || b.is<List>()) return repeat(b, a.integer());
  return arithmetic(a, b, std::multiplies());
}

Value divide(const Value& a, const Value& b) {
  check_divisor(b);
  return a.number() / b.number();
}

Value floor_divide(const Value& a, const Value& b) {
  check_divisor(b);
  if (a.is_integer() && b.is_integer()) return (a.integer() - modulo(a, b).integer()) / b.integer();
  return std::round((a.number() - modulo(a.number(), b).number()) / b.number());
}

Value modulo(const Value& a, const Value& b) {
  if (a.is<Text>()) return format_percent(a.text(), b);
  check_divisor(b);
  if (a.is_integer() && b.is_integer()) return floored(a.integer() % b.integer(), b.integer());
  return floored(std::fmod(a.number(), b.number()), b.number());
}

Value power(const Value& a, const Value& b) {
  const double estimate = std::pow(a.number(), b.number());
  if (!a.is_integer() || !b.is_integer() || b.integer() < 0) return estimate;
  check_size(estimate);
  if (std::abs(a.number()) <= 1) return truncate(estimate);
  Integer product = 1;
  for (Integer i = 0; i < b.integer(); ++i) product *= a.integer();
  return product;
}

Value concatenate(const Value& a, const Value& b) {
  Text joined;
  joined.reserve((a.is<Text>() ? a.text().size() : 0) + (b.is<Text>() ? b.text().size() : 0));
  print(a, joined);
  print(b, joined);
  return joined;
}

Value truncate(const Value& number) {
  if (number.is_integer()) return number.integer();
  check_size(number.number());
  return static_cast<Integer>(number.number());
}

bool is_equal(const Value& a, const Value& b) { return a == b; }

bool is_unequal(const Value& a, const Value& b) { return a != b; }

bool is_less(const Value& a, const Value& b) { return std::is_lt(compare(a, b)); }

bool is_greater(const Value& a, const Value& b) { return std::is_gt(compare(a, b)); }

bool is_at_most(const Value& a, const Value& b) { return std::is_lteq(compare(a, b)); }

bool is_at_least(const Value& a, const Value& b) { return std::is_gteq(compare(a, b)); }

bool is_in(const Value& item, const Value& container) {
  if (const auto* text = container.as<Text>()) return find(text->view(), item.text().view()) != std::string_view::npos;
  if (const auto* dict = container.as<Dict>()) return dict->find(item) != nullptr;
  return std::ranges::contains(container.iterate()->items, item);
}

bool is_not_in(const Value& item, const Value& container) { return !is_in(item, container); }

}  // namespace gallop::jinja
