#include "chat/jinja/lexer.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "chat/jinja/strings.h"
#include "tokenizer/unicode.h"

namespace gallop::jinja {

namespace {

using Kind = Lexeme::Kind;

constexpr std::string_view kSymbols[] = {"//", "**", "==", "!=", "<=", ">=", "+", "-", "*", "/", "%", "~", "[",
                                         "]",  "(",  ")",  "{",  "}",  "<",  ">", "=", ".", ":", "|", ","};

bool is_ascii_digit(char byte) { return byte >= '0' && byte <= '9'; }

bool continues_name(char byte) {
  return std::isalnum(static_cast<unsigned char>(byte)) != 0 || byte == '_' || (byte & 0x80) != 0;
}

// Jinja reads every kind of line end as \n, and drops the last.
std::string normalise_line_ends(std::string_view source) {
  std::string normal;
  for (size_t i = 0; i < source.size(); ++i) {
    if (!source.substr(i).starts_with("\r\n")) normal += source[i] == '\r' ? '\n' : source[i];
  }
  if (normal.ends_with('\n')) normal.pop_back();
  return normal;
}

// The size of `{% name %}` at the start of `text`, short of its closing delimiter; or 0 if it is not there.
size_t match_bare_tag(std::string_view text, std::string_view name) {
  if (!text.starts_with("{%")) return 0;
  std::string_view rest = strip(text.substr(text.starts_with("{%-") || text.starts_with("{%+") ? 3 : 2), Side::kLeft);
  if (!rest.starts_with(name)) return 0;
  rest = strip(rest.substr(name.size()), Side::kLeft);
  return rest.starts_with("%}") || rest.starts_with("-%}") || rest.starts_with("+%}") ? text.size() - rest.size() : 0;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source), rest_(source) {}

  std::vector<Lexeme> run() && {
    while (!rest_.empty()) {
      lex_data(next_tag([](std::string_view) { return true; }));
      if (const size_t size = match_bare_tag(rest_, "raw")) {
        lex_raw(size);
      } else if (rest_.starts_with("{#")) {
        skip_comment();
      } else if (!rest_.empty()) {
        lex_tag();
      }
    }
    emit(Kind::kEnd, "");
    return std::move(lexemes_);
  }

 private:
  [[noreturn]] void reject(std::string_view problem) const { fail("line {}: {}", line_, problem); }

  void emit(Kind kind, std::string_view text) { lexemes_.push_back({kind, std::string(text), line_}); }

  char peek(size_t offset = 0) const { return offset < rest_.size() ? rest_[offset] : '\0'; }

  std::string_view take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  bool accept(std::string_view text) { return rest_.starts_with(text) && !take(text.size()).empty(); }

  void skip_space() { take(rest_.size() - strip(rest_, Side::kLeft).size()); }

  // The distance to the next tag that is `wanted`, or else to the end.
  size_t next_tag(auto wanted) const {
    for (size_t at = rest_.find('{'); at != kNotFound; at = rest_.find('{', at + 1)) {
      if (std::string_view("{%#").contains(peek(at + 1)) && wanted(rest_.substr(at))) return at;
    }
    return rest_.size();
  }

  // The tag that follows decides how much of the white space before it is kept.
  void lex_data(size_t size) {
    std::string_view data = rest_.substr(0, size);
    if (peek(size + 2) == '-') {
      data = strip(data, Side::kRight);
    } else if (size < rest_.size() && peek(size + 1) != '{' && peek(size + 2) != '+') {
      const size_t last_line = data.rfind('\n') + 1;
      const bool starts_line = last_line > 0 || rest_.size() == source_.size() || *(rest_.data() - 1) == '\n';
      if (starts_line && strip(data.substr(last_line), Side::kLeft).empty()) data = data.substr(0, last_line);
    }
    if (!data.empty()) emit(Kind::kData, data);
    take(size);
  }

  // Takes the delimiter, if it is next, and the white space that goes with it.
  bool accept_closing(std::string_view delimiter, bool trims_line) {
    const char control = peek() == '-' || (peek() == '+' && delimiter != "}}") ? peek() : '\0';
    const size_t start = control != '\0' ? 1 : 0;
    if (!rest_.substr(start).starts_with(delimiter)) return false;
    take(start + delimiter.size());
    if (control == '-') skip_space();
    if (control == '\0' && trims_line) accept("\n");
    return true;
  }

  std::string_view take_opening() { return take(peek(2) == '-' || peek(2) == '+' ? 3 : 2).substr(0, 2); }

  void skip_comment() {
    take_opening();
    const size_t end = rest_.find("#}");
    if (end == kNotFound) reject("a comment is never closed");
    take(end > 0 && (peek(end - 1) == '-' || peek(end - 1) == '+') ? end - 1 : end);
    accept_closing("#}", true);
  }

  void lex_raw(size_t opening_size) {
    take(opening_size);
    accept_closing("%}", false);
    const size_t end = next_tag([](std::string_view tag) { return match_bare_tag(tag, "endraw") > 0; });
    if (end == rest_.size()) reject("'raw' is never closed");
    lex_data(end);
    take(match_bare_tag(rest_, "endraw"));
    accept_closing("%}", true);
  }

  void lex_tag() {
    emit(Kind::kSymbol, take_opening());
    const bool statement = lexemes_.back().text == "{%";
    const std::string_view closing = statement ? "%}" : "}}";
    open_braces_ = 0;
    for (skip_space(); open_braces_ > 0 || !accept_closing(closing, statement); skip_space()) {
      if (rest_.empty()) reject(std::format("expected '{}', but the template ends", closing));
      lex_code();
    }
    emit(Kind::kSymbol, closing);
  }

  void lex_code() {
    if (peek() == '\'' || peek() == '"') return lex_string();
    if (is_ascii_digit(peek())) return lex_number();
    if (continues_name(peek())) return emit(Kind::kName, take(end_of(0, continues_name)));
    const auto* symbol = std::ranges::find_if(kSymbols, [&](std::string_view text) { return rest_.starts_with(text); });
    if (symbol == std::end(kSymbols)) reject(std::format("unexpected character {:?}", peek()));
    if (*symbol == "{") ++open_braces_;
    if (*symbol == "}") --open_braces_;
    emit(Kind::kSymbol, take(symbol->size()));
  }

  size_t end_of(size_t start, auto belongs) const {
    while (belongs(peek(start))) ++start;
    return start;
  }

  void lex_number() {
    const auto digits = [&](size_t start) {
      return end_of(start, [](char b) { return is_ascii_digit(b) || b == '_'; });
    };
    if (rest_.starts_with("0x")) return emit(Kind::kNumber, take(end_of(2, continues_name)));
    size_t size = digits(0);
    // After a dot, as in `rows.0.1`, a number is an index.
    if (*(rest_.data() - 1) != '.') {
      if (peek(size) == '.' && is_ascii_digit(peek(size + 1))) size = digits(size + 1);
      const size_t exponent = size + (peek(size + 1) == '+' || peek(size + 1) == '-' ? 2 : 1);
      if ((peek(size) == 'e' || peek(size) == 'E') && is_ascii_digit(peek(exponent))) size = digits(exponent);
    }
    emit(Kind::kNumber, take(size));
  }

  void lex_string() {
    const int first_line = line_;
    const std::string_view quote = take(1);
    std::string text;
    while (!accept(quote)) {
      if (rest_.empty()) fail("line {}: a string is never closed", first_line);
      if (accept("\\")) {
        decode_escape(text);
      } else {
        text += take(1);
      }
    }
    emit(Kind::kString, text);
  }

  // Python's escapes. An unknown one keeps its backslash.
  void decode_escape(std::string& text) {
    constexpr std::string_view kLetters = "\\'\"abfnrtv";
    constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
    const size_t octal_digits = std::min(rest_.substr(0, 3).find_first_not_of("01234567"), size_t{3});
    if (kLetters.contains(peek())) {
      text += kMeanings[kLetters.find(take(1))];
    } else if (octal_digits > 0) {
      decode_code(text, octal_digits, 8);
    } else if (const size_t kind = std::string_view("xuU").find(peek()); kind != kNotFound) {
      take(1);
      decode_code(text, size_t{2} << kind, 16);
    } else if (!accept("\n")) {
      text += '\\';
    }
  }

  void decode_code(std::string& text, size_t digits, int base) {
    const Integer code = parse_integer(take(digits), base).value_or(-1);
    if (code < 0 || code > 0x10FFFF) reject("a string has a bad escape");
    append_utf8(text, static_cast<char32_t>(code));
  }

  std::string_view source_;
  std::string_view rest_;
  int line_ = 1;
  int open_braces_ = 0;  // While there are any, `}}` closes mappings and not the tag.
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source) {
  const std::string normal = normalise_line_ends(source);
  return Lexer(normal).run();
}

}  // namespace gallop::jinja
