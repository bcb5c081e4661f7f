#pragma once

#include <span>
#include <string>

#include "chat/grammar/rules.h"

namespace gallop::ebnf {

// A key with its value.
struct Member {
  enum class Count { kOptional, kRequired, kAny };

  std::string rule;
  Count count;
  // If not empty, these replace `rule` where another member must follow, and where none can.
  std::string before_more;
  std::string before_end;
};

// These give one member or more, with `separator` between them. `members` may not be empty.

// Those that may come any number of times must be last.
std::string in_declared_order(Rules& rules, std::span<const Member> members, const std::string& separator);

// To remember which of n members have come takes 2^n rules. So among many, an optional member may repeat, and the
// required ones keep their order.
std::string in_any_order(Rules& rules, std::span<const Member> members, const std::string& separator);

bool has_required(std::span<const Member> members);

}  // namespace gallop::ebnf
