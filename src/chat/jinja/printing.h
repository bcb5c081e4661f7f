#pragma once

#include <optional>

#include "chat/jinja/value.h"

namespace gallop::jinja {

// Python's str() and repr().
void print(const Value& value, Text& out);
Text to_text(const Value& value);
Text repr(const Value& value);

// The options of Python's json.dumps.
struct JsonStyle {
  bool ascii_only = false;
  bool sort_keys = false;
  std::optional<Text> indent;
  Text item_separator{", "};
  Text key_separator{": "};
};

Text to_json(const Value& value, const JsonStyle& style);

}  // namespace gallop::jinja
