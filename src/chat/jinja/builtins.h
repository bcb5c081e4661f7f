#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

#include "chat/jinja/value.h"

namespace gallop::jinja {

// `self` is a filter's or a test's operand, or a method's object.
using Builtin = Value (*)(const Value& self, const Arguments& arguments);

struct NamedBuiltin {
  std::string_view name;
  Builtin call;
};

// All the functions that find a builtin return null for an unknown name.
inline Builtin find_builtin(std::span<const NamedBuiltin> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &NamedBuiltin::name);
  return found == table.end() ? nullptr : found->call;
}

Builtin find_filter(std::string_view name);
Builtin find_sequence_filter(std::string_view name);  // Those of the filters that loop over their operand.
Builtin find_test(std::string_view name);
Builtin find_method(const Value& object, std::string_view name);

// All but `namespace`, whose values the interpreter owns.
std::span<const NamedBuiltin> global_functions();

// The time here and now, in a format of strftime's.
std::string local_time(const std::string& format);

// Python's dict().
Dict make_dict(const Arguments& arguments);

}  // namespace gallop::jinja
