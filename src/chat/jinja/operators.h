#pragma once

#include "chat/jinja/value.h"

// Python's operators.

namespace gallop::jinja {

Value add(const Value& a, const Value& b);
Value subtract(const Value& a, const Value& b);
Value multiply(const Value& a, const Value& b);
Value divide(const Value& a, const Value& b);
Value floor_divide(const Value& a, const Value& b);
Value modulo(const Value& a, const Value& b);
Value power(const Value& a, const Value& b);
Value concatenate(const Value& a, const Value& b);  // Jinja's `~`.
Value truncate(const Value& number);                // Python's int().

bool is_equal(const Value& a, const Value& b);
bool is_unequal(const Value& a, const Value& b);
bool is_less(const Value& a, const Value& b);
bool is_greater(const Value& a, const Value& b);
bool is_at_most(const Value& a, const Value& b);
bool is_at_least(const Value& a, const Value& b);
bool is_in(const Value& item, const Value& container);
bool is_not_in(const Value& item, const Value& container);

}  // namespace gallop::jinja
