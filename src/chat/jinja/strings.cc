#include "chat/jinja/strings.h"

#include <utf8proc.h>

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "tokenizer/unicode.h"

namespace gallop::jinja {

namespace {

int32_t code_of(std::string_view character) { return static_cast<int32_t>(first_character(character).code); }

utf8proc_category_t category(std::string_view character) { return utf8proc_category(code_of(character)); }

std::string recase(std::string_view character, bool to_upper) {
  if (!first_character(character).valid()) return std::string(character);
  if (to_upper && character == "ß") return "SS";
  std::string recased;
  append_utf8(recased, (to_upper ? utf8proc_toupper : utf8proc_tolower)(code_of(character)));
  return recased;
}

// The first or last character.
std::string_view edge(std::string_view text, Side side) {
  size_t size = 1;
  const auto continues = [&](size_t position) { return (text[position] & 0xC0) == 0x80; };
  while (size < text.size() && continues(side == Side::kLeft ? size : text.size() - size)) ++size;
  return side == Side::kLeft ? text.substr(0, size) : text.substr(text.size() - size);
}

// Removes `size` bytes from one side of `text`, and returns them.
std::string_view take(std::string_view& text, Side side, size_t size) {
  const std::string_view taken = text.substr(side == Side::kLeft ? 0 : text.size() - size, size);
  text = text.substr(side == Side::kLeft ? size : 0, text.size() - size);
  return taken;
}

std::string_view take_while(std::string_view& text, Side side, auto wanted) {
  std::string_view rest = text;
  while (!rest.empty() && wanted(edge(rest, side))) {
    Budget::spend(1);
    take(rest, side, edge(rest, side).size());
  }
  return take(text, side, text.size() - rest.size());
}

Values split_at_spaces(const Text& text, Integer limit, Side from) {
  Values parts;
  for (std::string_view rest = text.view(); !(rest = strip(rest, from)).empty(); --limit) {
    parts.emplace_back(text.extract(take_while(rest, from, [&](auto next) { return limit == 0 || !is_space(next); })));
  }
  return parts;
}

Values split_at(const Text& text, std::string_view separator, Integer limit, Side from) {
  if (separator.empty()) fail("the separator is empty");
  Values parts;
  std::string_view rest = text.view();
  for (size_t found = 0; limit != 0 && (found = find(rest, separator, from)) != kNotFound; --limit) {
    const size_t size = from == Side::kLeft ? found : rest.size() - found - separator.size();
    parts.emplace_back(text.extract(take(rest, from, size)));
    take(rest, from, separator.size());
  }
  parts.emplace_back(text.extract(rest));
  return parts;
}

bool breaks_line(std::string_view character) {
  const int32_t code = code_of(character);
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 || code == 0x2028 ||
         code == 0x2029;
}

bool has_only_case(std::string_view text, auto wanted, auto other) {
  Budget::spend(text.size());
  return std::ranges::any_of(characters(text), wanted) && std::ranges::none_of(characters(text), other);
}

// A number's digits, without the white space, plus sign and underscores that Python allows.
std::string bare_number(std::string_view text) {
  Budget::spend(text.size());
  std::string bare(strip(text, Side::kBoth));
  if (bare.starts_with('+')) bare.erase(0, 1);
  if (!bare.starts_with('_') && !bare.ends_with('_')) std::erase(bare, '_');
  return bare;
}

constexpr size_t kShortNeedle = 64;

// Knuth, Morris and Pratt's search. That of std::string_view may take the product of the two lengths.
size_t find_in_linear_time(std::string_view text, std::string_view needle) {
  if (needle.size() > text.size()) return kNotFound;
  std::vector<size_t> borders(needle.size());  // Of each start of the needle: its longest end that is also a start.
  const auto extend = [&](size_t matched, char next) {
    while (matched > 0 && needle[matched] != next) matched = borders[matched - 1];
    return matched + (needle[matched] == next ? 1 : 0);
  };
  for (size_t i = 1; i < needle.size(); ++i) borders[i] = extend(borders[i - 1], needle[i]);
  for (size_t i = 0, matched = 0; i < text.size(); ++i) {
    matched = extend(matched, text[i]);
    if (matched == needle.size()) return i + 1 - matched;
  }
  return kNotFound;
}

}  // namespace

bool is_space(std::string_view character) {
  const int32_t code = code_of(character);
  return code == '\t' || code == 0x1F || breaks_line(character) || category(character) == UTF8PROC_CATEGORY_ZS;
}

bool is_digit(std::string_view character) { return category(character) == UTF8PROC_CATEGORY_ND; }

bool is_letter(std::string_view character) {
  return category(character) >= UTF8PROC_CATEGORY_LU && category(character) <= UTF8PROC_CATEGORY_LO;
}

bool is_upper(std::string_view character) { return category(character) == UTF8PROC_CATEGORY_LU; }

bool is_lower(std::string_view character) { return category(character) == UTF8PROC_CATEGORY_LL; }

bool is_all_upper(std::string_view text) { return has_only_case(text, is_upper, is_lower); }

bool is_all_lower(std::string_view text) { return has_only_case(text, is_lower, is_upper); }

size_t find(std::string_view text, std::string_view needle, Side from) {
  if (from == Side::kRight) {
    // Pay for the worst case beforehand, unless it is too small to matter.
    if (needle.size() > kShortNeedle) Budget::spend_on_bytes(text.size() * needle.size());
    const size_t found = text.rfind(needle);
    Budget::spend(found == kNotFound ? text.size() : text.size() - found);
    return found;
  }
  const size_t found = needle.size() > kShortNeedle ? find_in_linear_time(text, needle) : text.find(needle);
  Budget::spend_on_bytes(needle.size() + std::min(found, text.size()));
  return found;
}

std::string_view strip(std::string_view text, Side side, std::optional<std::string_view> set) {
  const auto unwanted = [&](std::string_view next) { return set ? find(*set, next) != kNotFound : is_space(next); };
  if (side != Side::kRight) take_while(text, Side::kLeft, unwanted);
  if (side != Side::kLeft) take_while(text, Side::kRight, unwanted);
  return text;
}

Text strip(const Text& text, Side side, const Value& set) {
  return text.extract(set.is_given() ? strip(text.view(), side, set.text().view()) : strip(text.view(), side));
}

Values split(const Text& text, const Value& separator, Integer limit, Side from) {
  Values parts =
      separator.is_given() ? split_at(text, separator.text().view(), limit, from) : split_at_spaces(text, limit, from);
  if (from == Side::kRight) std::ranges::reverse(parts);
  return parts;
}

Values split_lines(const Text& text) {
  Values lines;
  for (std::string_view rest = text.view(); !rest.empty();) {
    lines.emplace_back(text.extract(take_while(rest, Side::kLeft, std::not_fn(breaks_line))));
    if (!rest.empty()) rest.remove_prefix(rest.starts_with("\r\n") ? 2 : edge(rest, Side::kLeft).size());
  }
  return lines;
}

Text join(const Values& strings, const Text& separator) {
  Text joined;
  for (const Value& string : strings) {
    if (&string != strings.data()) joined.append(separator);
    joined.append(string.text());
  }
  return joined;
}

Text replace(const Text& text, std::string_view old, const Text& replacement, Integer limit) {
  if (!old.empty()) return join(split_at(text, old, limit, Side::kLeft), replacement);
  // The empty string occurs before each character, and at the end.
  Budget::spend(text.size());
  Text replaced;
  for (const std::string_view character : characters(text.view())) {
    if (limit != 0) {
      replaced.append(replacement);
      --limit;
    }
    replaced.append_part(text, character);
  }
  if (limit != 0) replaced.append(replacement);
  return replaced;
}

Text upper(const Text& text) {
  return rewrite_characters(text, [](std::string_view character) { return recase(character, true); });
}

Text lower(const Text& text) {
  return rewrite_characters(text, [](std::string_view character) { return recase(character, false); });
}

Text title(const Text& text, bool (*ends_word)(std::string_view character)) {
  bool starts_word = true;
  return rewrite_characters(text, [&](std::string_view character) {
    return recase(character, std::exchange(starts_word, ends_word(character)));
  });
}

Text capitalize(const Text& text) {
  return title(text, [](std::string_view) { return false; });
}

Text escape_html(const Text& text) {
  if (text.is_markup) return text;
  Text escaped = rewrite_characters(text, [](std::string_view character) -> std::string_view {
    switch (character[0]) {
      case '&':
        return "&amp;";
      case '<':
        return "&lt;";
      case '>':
        return "&gt;";
      case '"':
        return "&#34;";
      case '\'':
        return "&#39;";
      default:
        return character;
    }
  });
  escaped.is_markup = true;
  return escaped;
}

std::optional<Integer> parse_integer(std::string_view text, int base) {
  if (base < 2 || base > 36) return std::nullopt;
  const std::string bare = bare_number(text);
  const bool negative = bare.starts_with('-');
  const char* end = bare.data() + bare.size();
  uint64_t size = 0;
  const auto parsed = std::from_chars(bare.data() + (negative ? 1 : 0), end, size, base);
  if (parsed.ec != std::errc() || parsed.ptr != end) return std::nullopt;
  return negative ? -Integer{size} : Integer{size};
}

std::optional<double> parse_float(std::string_view text) {
  const std::string bare = bare_number(text);
  const char* end = bare.data() + bare.size();
  double number = 0;
  const auto parsed = std::from_chars(bare.data(), end, number);
  if (parsed.ec != std::errc() || parsed.ptr != end) return std::nullopt;
  return number;
}

}  // namespace gallop::jinja
