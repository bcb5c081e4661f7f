#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

// Writes grammars in XGrammar's EBNF.
namespace gallop::ebnf {

inline constexpr std::string_view kNothing = R"("")";
// For a negated class, which would otherwise let in these code points that UTF-8 forbids.
inline constexpr std::string_view kSurrogates = R"(\ud800-\udfff)";

std::string literal(std::string_view text);
// In brackets. There must be at least one.
std::string one_of(std::span<const std::string> choices);
// No `most` is no limit.
std::string repeat(std::string_view item, size_t least, std::optional<size_t> most);

// The rules of one grammar. Those with the same body are written once, so that they share their masks too.
class Rules {
 public:
  // Returns the name of a rule with this body.
  std::string add(const std::string& body);
  // The same, but `body` runs once for each key, and may ask for that key again.
  std::string once(const std::string& key, const std::function<std::string()>& body);
  std::string fresh_name();
  // Takes rules that are written out already.
  void append(std::string_view rules);

  // Any bytes in which none of `excluded` occurs.
  std::string text_without(const std::vector<std::string_view>& excluded);
  // The same, and each `tag` in them is followed by `rule`.
  std::string text_without(const std::vector<std::string_view>& excluded, std::string_view tag, std::string_view rule);

  // Counts work, in about the time that copying a byte of JSON takes. Once this says no, callers settle for looser
  // rules, so that no schema takes long.
  bool can_afford(size_t work);

  std::string finish(std::string_view root_body) &&;

 private:
  void define(std::string_view name, std::string_view body);

  std::string text_;
  std::unordered_map<std::string, std::string> by_body_;
  std::unordered_map<std::string, std::string> by_key_;
  int names_ = 0;
  size_t work_ = 0;
};

// Describes the texts that are none of some words.
struct OtherText {
  std::string banned;  // Characters that cannot come before it departs.
  std::string rest;    // Follows the first character that departs from every word.
  std::string end;     // Ends a text that has not departed. If empty, a text must depart.
  bool may_extend;     // Whether a text may start with a whole word.
};

// Very long words are not avoided.
std::string avoiding(Rules& rules, std::vector<std::string> words, const OtherText& other);

}  // namespace gallop::ebnf
