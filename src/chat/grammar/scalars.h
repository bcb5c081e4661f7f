#pragma once

#include <optional>
#include <string>

#include "chat/grammar/rules.h"
#include "chat/grammar/schema.h"

// Strings and numbers of a prescribed form, for which XGrammar writes the rules. Each gives nothing where it cannot.
namespace gallop::ebnf {

// A number within the schema's bounds.
std::optional<std::string> bounded_number(Rules& rules, const FlatSchema& schema, bool integer);
// A JSON string of a format such as "date-time".
std::optional<std::string> formatted_string(Rules& rules, const std::string& format);
// The inside of a JSON string, with no escapes, that matches the whole of `pattern`.
std::optional<std::string> matching_text(Rules& rules, const std::string& pattern);

}  // namespace gallop::ebnf
