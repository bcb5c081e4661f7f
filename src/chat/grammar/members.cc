#include "chat/grammar/members.h"

#include <algorithm>
#include <format>
#include <ranges>
#include <vector>

namespace gallop::ebnf {
namespace {

using Count = Member::Count;

constexpr size_t kMostRemembered = 4;
constexpr size_t kMostRequiredInAnyOrder = 6;
constexpr size_t kMostBeforeRequired = 4;  // Undeclared members in a row, while a required one is missing.

// A state says which tracked members have come: as a set of bits, or if they keep their order, as a count.
class AnyOrder {
 public:
  AnyOrder(Rules& rules, std::span<const Member> members, const std::string& separator)
      : rules_(rules), separator_(separator) {
    for (const Member& member : members) {
      const bool tracked =
          member.count == Count::kRequired || (member.count == Count::kOptional && members.size() <= kMostRemembered);
      (tracked ? tracked_ : loose_).push_back(&member);
    }
    ordered_ = tracked_.size() > kMostRequiredInAnyOrder;
    rests_.resize(ordered_ ? tracked_.size() + 1 : size_t{1} << tracked_.size());
  }

  std::string write() {
    for (size_t state = rests_.size(); state-- > (loose_.empty() ? 1 : 0);) rests_[state] = rules_.add(rest(state));
    std::vector<std::string> firsts = moves(0);
    if (!loose_.empty()) firsts.push_back(std::format("{} {}", loose_member(0), rests_[0]));
    return rules_.add(one_of(firsts));
  }

 private:
  bool has_come(size_t index, size_t state) const { return ordered_ ? index < state : (state >> index & 1) != 0; }

  bool may_end(size_t state) const {
    return std::ranges::all_of(std::views::iota(size_t{0}, tracked_.size()),
                               [&](size_t i) { return has_come(i, state) || tracked_[i]->count != Count::kRequired; });
  }

  const std::string& rule_before(const Member& member, size_t state) const {
    if (member.before_more.empty()) return member.rule;
    if (!may_end(state)) return member.before_more;
    return loose_.empty() && state + 1 == rests_.size() ? member.before_end : member.rule;
  }

  std::string loose_member(size_t state) {
    const auto rule = [&](const Member* member) { return rule_before(*member, state); };
    return rules_.add(one_of(loose_ | std::views::transform(rule) | std::ranges::to<std::vector>()));
  }

  // Each tracked member that may come next, with all that follows it.
  std::vector<std::string> moves(size_t state) const {
    std::vector<std::string> choices;
    for (size_t i = 0; i < tracked_.size(); ++i) {
      if (ordered_ ? i != state : has_come(i, state)) continue;
      const size_t next = ordered_ ? state + 1 : state | size_t{1} << i;
      choices.push_back(std::format("{} {}", rule_before(*tracked_[i], next), rests_[next]));
    }
    return choices;
  }

  std::string rest(size_t state) {
    std::vector<std::string> choices = moves(state);
    for (std::string& choice : choices) choice = std::format("{} {}", separator_, choice);
    if (may_end(state)) choices.emplace_back(kNothing);
    if (loose_.empty()) return one_of(choices);
    std::optional<size_t> most = loose_.size();
    if (std::ranges::contains(loose_, Count::kAny, &Member::count)) {
      most = may_end(state) ? std::nullopt : std::optional(*most + kMostBeforeRequired);
    }
    const std::string loose = rules_.add(std::format("{} {}", separator_, loose_member(state)));
    return std::format("{} {}", repeat(loose, 0, most), one_of(choices));
  }

  Rules& rules_;
  const std::string& separator_;
  std::vector<const Member*> tracked_;
  std::vector<const Member*> loose_;
  bool ordered_;
  std::vector<std::string> rests_;  // What may follow a member, in each state.
};

}  // namespace

std::string in_declared_order(Rules& rules, std::span<const Member> members, const std::string& separator) {
  std::vector<std::string> firsts;
  std::string rest(kNothing);
  for (const Member& member : members | std::views::reverse) {
    const std::string_view times = member.count == Count::kAny ? "*" : member.count == Count::kOptional ? "?" : "";
    const std::string with_member = rules.add(std::format("({} {}){} {}", separator, member.rule, times, rest));
    if (member.count == Count::kRequired) firsts.clear();
    firsts.push_back(std::format("{} {}", member.rule, member.count == Count::kAny ? with_member : rest));
    rest = with_member;
  }
  return rules.add(one_of(firsts));
}

std::string in_any_order(Rules& rules, std::span<const Member> members, const std::string& separator) {
  return AnyOrder(rules, members, separator).write();
}

bool has_required(std::span<const Member> members) {
  return std::ranges::contains(members, Count::kRequired, &Member::count);
}

}  // namespace gallop::ebnf
