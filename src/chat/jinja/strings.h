#pragma once

#include <optional>
#include <string_view>

#include "chat/jinja/value.h"

// Python's operations on strings. A negative limit means none.

namespace gallop::jinja {

inline constexpr size_t kNotFound = std::string_view::npos;

enum class Side { kLeft, kRight, kBoth };

bool is_space(std::string_view character);
bool is_digit(std::string_view character);
bool is_letter(std::string_view character);
bool is_upper(std::string_view character);
bool is_lower(std::string_view character);
// Whether a string has cased letters, and all are of that case.
bool is_all_upper(std::string_view text);
bool is_all_lower(std::string_view text);

// In bytes, or npos.
size_t find(std::string_view text, std::string_view needle, Side from = Side::kLeft);

// Without a set, these strip white space.
std::string_view strip(std::string_view text, Side side, std::optional<std::string_view> set = {});
Text strip(const Text& text, Side side, const Value& set);

// Without a separator, it splits at runs of white space.
Values split(const Text& text, const Value& separator, Integer limit, Side from = Side::kLeft);
Values split_lines(const Text& text);
Text join(const Values& strings, const Text& separator);
Text replace(const Text& text, std::string_view old, const Text& replacement, Integer limit);

Text upper(const Text& text);
Text lower(const Text& text);
// In upper case at the start and after each character that `ends_word`, and in lower case elsewhere.
Text title(const Text& text, bool (*ends_word)(std::string_view character));
Text capitalize(const Text& text);
Text escape_html(const Text& text);

// Nothing if the text is not such a number.
std::optional<Integer> parse_integer(std::string_view text, int base);
std::optional<double> parse_float(std::string_view text);

}  // namespace gallop::jinja
