#include "chat/jinja/printing.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <format>

#include "chat/jinja/operators.h"
#include "tokenizer/unicode.h"

namespace gallop::jinja {

namespace {

// The fewest digits that read back as the same number, with an exponent where Python would use one.
std::string float_repr(double number) {
  if (std::isnan(number)) return "nan";
  const bool fixed = number == 0 || (std::abs(number) >= 1e-4 && std::abs(number) < 1e16);
  std::array<char, 32> buffer{};
  const auto style = fixed ? std::chars_format::fixed : std::chars_format::scientific;
  const std::string digits(buffer.data(),
                           std::to_chars(buffer.data(), buffer.data() + buffer.size(), number, style).ptr);
  return fixed && !digits.contains('.') ? digits + ".0" : digits;
}

// The escapes that Python and JSON have in common.
std::optional<std::string> common_escape(char32_t code, char quote) {
  if (code == '\\' || code == static_cast<char32_t>(quote)) return std::string{'\\', static_cast<char>(code)};
  if (code == '\n') return "\\n";
  if (code == '\r') return "\\r";
  if (code == '\t') return "\\t";
  return std::nullopt;
}

bool is_printable(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(code));
  return code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

std::string python_escape(std::string_view character, char quote) {
  const Character first = first_character(character);
  if (auto escape = common_escape(first.code, quote)) return *escape;
  if (!first.valid() || is_printable(first.code)) return std::string(character);
  const uint32_t code = first.code;
  if (code <= 0xFF) return std::format("\\x{:02x}", code);
  return code <= 0xFFFF ? std::format("\\u{:04x}", code) : std::format("\\U{:08x}", code);
}

std::string json_escape(std::string_view character, bool ascii_only) {
  const Character first = first_character(character);
  if (auto escape = common_escape(first.code, '"')) return *escape;
  const uint32_t code = first.code;
  if (code == '\b') return "\\b";
  if (code == '\f') return "\\f";
  if (!first.valid() || (code >= ' ' && (code < 0x7F || !ascii_only))) return std::string(character);
  if (code <= 0xFFFF) return std::format("\\u{:04x}", code);
  return std::format("\\u{:04x}\\u{:04x}", 0xD800 + ((code - 0x10000) >> 10), 0xDC00 + (code & 0x3FF));
}

void print_repr(const Value& value, Text& out);

void print_string(const Text& text, Text& out) {
  const std::string_view quote = text.view().contains('\'') && !text.view().contains('"') ? "\"" : "'";
  const auto escape = [&](std::string_view character) { return python_escape(character, quote[0]); };
  out.append(quote).append(rewrite_characters(text, escape)).append(quote);
}

void print_list(const List& list, Text& out) {
  const bool tuple = list.kind == List::Kind::kTuple;
  out.append(tuple ? "(" : "[");
  for (const Value& item : list.items) {
    if (&item != list.items.data()) out.append(", ");
    print_repr(item, out);
  }
  if (tuple && list.items.size() == 1) out.append(",");
  out.append(tuple ? ")" : "]");
}

void print_dict(const Dict& dict, Text& out) {
  out.append("{");
  for (const Dict::Entry& entry : dict.entries()) {
    if (&entry != dict.entries().data()) out.append(", ");
    print_repr(entry.first, out);
    print_repr(entry.second, out.append(": "));
  }
  out.append("}");
}

void print_repr(const Value& value, Text& out) {
  const Budget::Level level;
  if (const auto* text = value.as<Text>()) return print_string(*text, out);
  if (const auto* list = value.as<List>()) return print_list(*list, out);
  if (const auto* dict = value.as<Dict>()) return print_dict(*dict, out);
  if (const auto* space = value.as<Namespace>()) {
    print_dict(*space->attributes, out.append("<Namespace "));
    out.append(">");
  } else if (const auto* flag = value.as<bool>()) {
    out.append(*flag ? "True" : "False");
  } else if (value.is_number()) {
    out.append(value.is<double>() ? float_repr(value.number()) : std::format("{}", value.integer()));
  } else if (value.is_given()) {
    out.append("<").append(value.type_name()).append(">");
  } else {
    out.append(value.is<None>() ? "None" : "Undefined");
  }
}

std::string json_scalar(const Value& value) {
  if (value.is<None>()) return "null";
  if (value.is<bool>()) return value.is_true() ? "true" : "false";
  if (!value.is_number()) value.reject("a value that JSON can hold");
  if (std::isnan(value.number())) return "NaN";
  if (std::isinf(value.number())) return value.number() > 0 ? "Infinity" : "-Infinity";
  return std::string(repr(value).view());
}

class JsonWriter {
 public:
  JsonWriter(const JsonStyle& style, Text& out) : style_(style), out_(out) {}

  void write(const Value& value) {
    const Budget::Level level;
    if (const auto* text = value.as<Text>()) {
      write_string(*text);
    } else if (const auto* list = value.as<List>()) {
      write_each("[", list->items, "]", [&](const Value& item) { write(item); });
    } else if (const auto* dict = value.as<Dict>()) {
      write_dict(*dict);
    } else {
      out_.append(json_scalar(value));
    }
  }

 private:
  void write_string(const Text& text) {
    const auto is_plain = [&](unsigned char byte) {
      return byte >= ' ' && byte != '"' && byte != '\\' && (byte < 0x7F || !style_.ascii_only);
    };
    out_.append("\"");
    for (std::string_view rest = text.view(); !rest.empty();) {
      Budget::spend(1);
      std::string_view part(rest.begin(), std::ranges::find_if_not(rest, is_plain));
      if (part.empty()) {
        part = rest.substr(0, first_character(rest).size);
        out_.append(json_escape(part, style_.ascii_only), text.is_quoted(part));
      } else {
        out_.append_part(text, part);
      }
      rest.remove_prefix(part.size());
    }
    out_.append("\"");
  }

  void write_dict(const Dict& dict) {
    MeteredVector<Dict::Entry> entries(dict.entries().begin(), dict.entries().end());
    if (style_.sort_keys) std::ranges::stable_sort(entries, is_less, &Dict::Entry::first);
    write_each("{", entries, "}", [&](const Dict::Entry& entry) {
      write_string(entry.first.is<Text>() ? entry.first.text() : Text(json_scalar(entry.first)));
      out_.append(style_.key_separator);
      write(entry.second);
    });
  }

  void write_each(std::string_view open, const auto& items, std::string_view close, auto write_item) {
    out_.append(open);
    ++depth_;
    for (const auto& item : items) {
      if (&item != items.data()) out_.append(style_.item_separator);
      break_line();
      write_item(item);
    }
    --depth_;
    if (!items.empty()) break_line();
    out_.append(close);
  }

  void break_line() {
    if (!style_.indent) return;
    out_.append("\n");
    for (int i = 0; i < depth_; ++i) out_.append(*style_.indent);
  }

  const JsonStyle& style_;
  Text& out_;
  int depth_ = 0;
};

}  // namespace

void print(const Value& value, Text& out) {
  if (const auto* text = value.as<Text>()) {
    out.append(*text);
  } else if (!value.is<Undefined>()) {
    print_repr(value, out);
  }
}

Text to_text(const Value& value) {
  if (const auto* text = value.as<Text>()) return *text;
  return value.is<Undefined>() ? Text() : repr(value);
}

Text repr(const Value& value) {
  Text out;
  print_repr(value, out);
  return out;
}

Text to_json(const Value& value, const JsonStyle& style) {
  Text out;
  JsonWriter(style, out).write(value);
  return out;
}

}  // namespace gallop::jinja
