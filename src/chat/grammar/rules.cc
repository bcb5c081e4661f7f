#include "chat/grammar/rules.h"

#include <algorithm>
#include <bit>
#include <format>
#include <ranges>
#include <utility>

#include "base/text.h"

namespace gallop::ebnf {
namespace {

constexpr size_t kWorkLimit = size_t{32} << 20;
// XGrammar takes far longer over a rule than we do.
constexpr size_t kWorkPerRuleByte = 24;
// XGrammar matches a longer bounded repetition in a hundred ways at once.
constexpr size_t kLongestRun = 64;
constexpr size_t kLongestAvoided = 256;

std::string escaped(std::string_view text, std::string_view special) {
  std::string result;
  for (const char c : text) {
    if (static_cast<unsigned char>(c) < ' ' || special.contains(c)) {
      result += std::format("\\u{:04x}", c);
    } else {
      result += c;
    }
  }
  return result;
}

std::string excludes_argument(const std::vector<std::string_view>& excluded) {
  return std::format("excludes=({})", join(excluded | std::views::transform(literal), ", "));
}

std::string_view character_at(std::string_view text, size_t at) {
  return text.substr(at, std::max(std::countl_one(static_cast<unsigned char>(text[at])), 1));
}

// `words` are sorted, distinct, and alike in their first `at` bytes. Returns nothing if no text may go on from there.
std::optional<std::string> avoid_from(Rules& rules, std::span<const std::string> words, size_t at,
                                      const OtherText& other) {
  std::vector<std::string> choices;
  if (words.empty() || words.front().size() > at) {
    if (!other.end.empty()) choices.push_back(other.end);
  } else if (other.may_extend) {
    words = words.subspan(1);
  } else {
    return std::nullopt;
  }
  std::string taken = other.banned;
  const auto alike = [&](const auto& a, const auto& b) { return character_at(a, at) == character_at(b, at); };
  for (const auto group : words | std::views::chunk_by(alike)) {
    const std::string_view character = character_at(group.front(), at);
    taken += character;
    if (other.banned.contains(character)) continue;
    if (const auto next = avoid_from(rules, group, at + character.size(), other)) {
      choices.push_back(std::format("{} {}", literal(character), *next));
    }
  }
  choices.push_back(std::format("[^{}{}] {}", kSurrogates, escaped(taken, "\\[]^-"), other.rest));
  return rules.add(one_of(choices));
}

}  // namespace

std::string literal(std::string_view text) { return std::format("\"{}\"", escaped(text, "\"\\")); }

std::string one_of(std::span<const std::string> choices) {
  return choices.size() == 1 && !choices[0].contains(' ') ? choices[0] : std::format("({})", join(choices, " | "));
}

std::string repeat(std::string_view item, size_t least, std::optional<size_t> most) {
  if (most == 0) return std::string(kNothing);
  if (!most) return std::format("({}){{{},}}", item, least);
  least = std::min(least, *most);
  if (*most <= kLongestRun) return std::format("({}){{{},{}}}", item, least, *most);
  const std::string longer = std::format("({}){{{}}} {}", item, kLongestRun,
                                         repeat(item, least - std::min(least, kLongestRun), *most - kLongestRun));
  return least >= kLongestRun ? longer : std::format("({} | {})", repeat(item, least, kLongestRun - 1), longer);
}

std::string Rules::add(const std::string& body) {
  if (body.starts_with('.') && !body.contains(' ')) return body;
  const auto [place, is_new] = by_body_.try_emplace(body);
  if (is_new) define(place->second = fresh_name(), body);
  return place->second;
}

std::string Rules::once(const std::string& key, const std::function<std::string()>& body) {
  const auto [place, is_new] = by_key_.try_emplace(key);
  std::string& name = place->second;
  if (!is_new) {
    if (name.empty()) name = fresh_name();  // Its body is still being written.
    return name;
  }
  const std::string text = body();
  if (name.empty()) return name = add(text);
  define(name, text);
  return name;
}

// A rule of the user's own grammar cannot start with a dot.
std::string Rules::fresh_name() { return std::format(".{}", names_++); }

void Rules::append(std::string_view rules) {
  text_.append(rules).append("\n");
  work_ += kWorkPerRuleByte * rules.size();
}

std::string Rules::text_without(const std::vector<std::string_view>& excluded) {
  if (excluded.empty()) return add("TagDispatch()");
  return add(std::format("TagDispatch({})", excludes_argument(excluded)));
}

std::string Rules::text_without(const std::vector<std::string_view>& excluded, std::string_view tag,
                                std::string_view rule) {
  return add(std::format("TagDispatch(({}, {}), {})", literal(tag), rule, excludes_argument(excluded)));
}

bool Rules::can_afford(size_t work) { return (work_ += work) <= kWorkLimit; }

std::string Rules::finish(std::string_view root_body) && {
  define("root", root_body);
  return std::move(text_);
}

void Rules::define(std::string_view name, std::string_view body) { append(std::format("{} ::= {}", name, body)); }

std::string avoiding(Rules& rules, std::vector<std::string> words, const OtherText& other) {
  std::erase_if(words, [&](const std::string& word) { return word.size() > kLongestAvoided; });
  std::ranges::sort(words);
  words.erase(std::ranges::unique(words).begin(), words.end());
  return avoid_from(rules, words, 0, other).value_or(other.end);
}

}  // namespace gallop::ebnf
