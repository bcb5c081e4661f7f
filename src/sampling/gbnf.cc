#include "sampling/gbnf.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <format>
#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace gallop {
namespace {

constexpr size_t kMaxGbnfBytes = size_t{512} << 10;
// A matcher's memory can grow with the square of this.
constexpr int kMaxGbnfParts = 8192;
constexpr int kMaxGbnfNesting = 100;
constexpr int kMaxGbnfRepeats = 100'000;

constexpr std::string_view kBlanks = " \t\r\n";
constexpr std::string_view kNameCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";
constexpr std::array<std::string_view, 9> kReservedNames = {
    "root", "true", "false", "Regex", "Substring", "TagDispatch", "Token", "ExcludeToken", "TokenTagDispatch"};

std::string ebnf_name(std::string_view name) {
  const bool usable = !std::ranges::contains(kReservedNames, name) && name.front() > '9';
  return usable ? std::string(name) : std::format(".gbnf-{}", name);
}

// A string or a character class. In EBNF, \x takes any number of digits, and a line may not end inside.
std::string ebnf_literal(std::string_view literal) {
  std::string result;
  for (size_t i = 0; i < literal.size(); ++i) {
    const char c = literal[i];
    if (c == '\\' && i + 1 < literal.size()) {
      const char escaped = literal[++i];
      if (escaped == 'x') {
        result += "\\u00";
      } else if (std::string_view("[]-").contains(escaped)) {
        result += std::format("\\u{:04x}", escaped);
      } else {
        result += {c, escaped};
      }
    } else if (c == '\n' || c == '\r' || c == '\0') {
      result += std::format("\\u{:04x}", c);
    } else {
      result += c;
    }
  }
  return result;
}

class GbnfReader {
 public:
  GbnfReader(std::string_view gbnf, const Tokenizer& tokenizer) : rest_(gbnf), tokenizer_(tokenizer) {}

  std::string translate() {
    while (!rest_.empty()) step();
    end_alternative();
    if (!has_root_) fail("the grammar is invalid: it has no rule named root");
    return std::move(ebnf_);
  }

 private:
  void step() {
    const char c = rest_.front();
    if (std::string_view("({*+?").contains(c)) count_part();
    if (c == '{') return repetition();
    if (c == '<' || rest_.starts_with("!<")) return token();
    const std::string_view lexeme = take(first_lexeme(rest_).size());
    if (c == '#') return;
    if (kNameCharacters.contains(c)) return name(lexeme);
    if (c == '"' || c == '[') return element(ebnf_literal(lexeme));
    if (c == '.') return element(R"( [\u0000-\U0010FFFF])");
    if (c == '|' || c == ')') end_alternative();
    if (c == '|' || c == '(') alternative_is_empty_ = true;
    nesting_ += (c == '(') - (c == ')');
    if (nesting_ > kMaxGbnfNesting) refuse(std::format("groups nest more than {} deep", kMaxGbnfNesting));
    if (!std::string_view(" \t\r\n|()*+?").contains(c)) refuse(std::format("unexpected {:?}", c));
    ebnf_ += c;
  }

  void name(std::string_view name) {
    const size_t next = std::min(rest_.find_first_not_of(kBlanks), rest_.size());
    // A class right after a name would be read as the rule's attributes.
    if (!rest_.substr(next).starts_with("::=")) return element(ebnf_name(name) + (rest_.starts_with('[') ? " " : ""));
    end_alternative();
    count_part();
    ebnf_.append(ebnf_name(name)).append(take(next + 3));
    has_root_ |= name == "root";
    alternative_is_empty_ = true;
  }

  // {m}, {m,}, {,n} or {m,n}.
  void repetition() {
    const std::string_view text = take_through('}');
    for (std::string_view rest = text.substr(1); !rest.empty(); rest.remove_prefix(1)) {
      int count = 0;
      const bool overflows = std::from_chars(rest.begin(), rest.end(), count).ec == std::errc::result_out_of_range;
      if (overflows || count > kMaxGbnfRepeats) refuse(std::format("a repetition counts past {}", kMaxGbnfRepeats));
    }
    ebnf_.append(text[text.find_first_not_of(kBlanks, 1)] == ',' ? "{0" : "{").append(text.substr(1));
  }

  // <[id]> or <spelling>, or with a "!" in front, any other token.
  void token() {
    const bool negated = rest_.starts_with('!');
    const std::string_view text = take_through('>').substr(negated ? 1 : 0);
    Token token = kNoToken;
    if (text.starts_with("<[")) {
      std::from_chars(text.begin() + 2, text.end(), token);
    } else if (const std::vector<Token> tokens = tokenizer_.encode(text); tokens.size() == 1) {
      token = tokens.front();
    }
    if (token < 0 || token >= tokenizer_.size()) refuse(std::format("{} is not one token of this model", text));
    if (!negated && tokenizer_.is_control(token) && !tokenizer_.ends_generation(token)) {
      refuse(std::format("{} is a control token, which a grammar cannot ask for", text));
    }
    element(std::format(" {}({})", negated ? "ExcludeToken" : "Token", token));
  }

  void element(std::string_view ebnf) {
    ebnf_ += ebnf;
    alternative_is_empty_ = false;
  }

  void count_part() {
    if (++parts_ > kMaxGbnfParts) refuse(std::format("more than {} rules, groups and repetitions", kMaxGbnfParts));
  }

  // EBNF wants an empty alternative spelled out.
  void end_alternative() {
    if (alternative_is_empty_) ebnf_.insert(ebnf_.find_last_not_of(kBlanks) + 1, " \"\"");
    alternative_is_empty_ = false;
  }

  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::string_view take_through(char last) {
    if (!rest_.contains(last)) refuse(std::format("{:?} is missing", last));
    return take(rest_.find(last) + 1);
  }

  [[noreturn]] void refuse(std::string_view fault) const {
    fail("the grammar is invalid at line {}: {}", std::ranges::count(ebnf_, '\n') + 1, fault);
  }

  std::string_view rest_;
  const Tokenizer& tokenizer_;
  std::string ebnf_;
  int parts_ = 0;
  int nesting_ = 0;
  bool alternative_is_empty_ = false;
  bool has_root_ = false;
};

}  // namespace

std::string from_gbnf(std::string_view gbnf, const Tokenizer& tokenizer) {
  if (gbnf.size() > kMaxGbnfBytes) fail("the grammar is longer than {}", format_bytes(kMaxGbnfBytes));
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (gbnf.starts_with(kByteOrderMark)) gbnf.remove_prefix(kByteOrderMark.size());
  return GbnfReader(gbnf, tokenizer).translate();
}

std::string_view first_lexeme(std::string_view text) {
  const char first = text.front();
  if (first == '#') return text.substr(0, text.find_first_of("\r\n"));
  if (kNameCharacters.contains(first)) return text.substr(0, text.find_first_not_of(kNameCharacters));
  if (first != '"' && first != '[') return text.substr(0, 1);
  size_t end = 1;
  while (end < text.size() && text[end] != (first == '[' ? ']' : '"')) end += text[end] == '\\' ? 2 : 1;
  return text.substr(0, end + 1);
}

}  // namespace gallop
