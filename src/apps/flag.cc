#include "apps/flag.h"

#include <algorithm>

#include "base/process.h"

namespace gallop {
namespace {

struct FlagUse {
  const Flag* flag;
  std::string name;  // For errors: the first long spelling, or the variable.
  std::string value;
};

struct ParsedArguments {
  std::vector<FlagUse> uses;
  Args operands;
};

// The value is that of a switch in this spelling.
FlagUse find_flag(std::span<const Flag> flags, const std::string& spelling) {
  std::string wanted = spelling;
  std::ranges::replace(wanted, '_', '-');
  for (const Flag& flag : flags) {
    const Args names = flag.names();
    const auto found = std::ranges::find(names, wanted);
    if (found == names.end()) continue;
    const auto long_name = std::find_if(found, names.end(), [](const auto& name) { return name.starts_with("--"); });
    return {&flag, *long_name, std::ranges::contains(split(flag.spellings, ' '), "!" + wanted) ? "off" : "on"};
  }
  fail("unknown flag '{}'; gallop --help lists the flags", spelling);
}

// Leaves `at` on the last argument that the flag takes.
FlagUse read_flag(std::span<const Flag> flags, const Args& args, size_t& at) {
  const std::string& argument = args[at];
  const size_t equals = argument.find('=');
  FlagUse use = find_flag(flags, argument.substr(0, equals));
  const std::string& placeholder = use.flag->value;
  const bool left_out = placeholder.starts_with('[') && (at + 1 == args.size() || args[at + 1].starts_with('-'));
  if (equals != std::string::npos) {
    if (placeholder.empty()) fail("{} takes no value", use.name);
    use.value = argument.substr(equals + 1);
  } else if (!placeholder.empty() && !left_out) {
    at += split(placeholder, ' ').size();
    if (at >= args.size()) fail("{} needs a value: {}", argument, placeholder);
    use.value = args[at];
  }
  return use;
}

ParsedArguments parse_arguments(std::span<const Flag> flags, const Args& args, size_t most_operands) {
  ParsedArguments parsed;
  bool flags_ended = false;
  for (size_t at = 0; at < args.size(); ++at) {
    if (!flags_ended && args[at] == "--") {
      flags_ended = true;
    } else if (!flags_ended && args[at].starts_with('-')) {
      const FlagUse use = read_flag(flags, args, at);
      if (use.flag->role == Flag::Role::kQuestion) return {{use}};
      parsed.uses.push_back(use);
    } else if (parsed.operands.size() < most_operands) {
      parsed.operands.push_back(args[at]);
    } else if (!parsed.uses.empty() && parsed.uses.back().flag->role == Flag::Role::kSecret) {
      fail("{} takes one argument, with no spaces", parsed.uses.back().name);
    } else {
      fail("unknown argument '{}'; gallop --help lists the flags", args[at]);
    }
  }
  return parsed;
}

std::optional<FlagUse> use_in_environment(const Flag& flag) {
  constexpr std::string_view kPrefix = "LLAMA_ARG_";
  if (flag.spellings.contains('!') && flag.variable.starts_with(kPrefix)) {
    const std::string opposite = std::format("{}NO_{}", kPrefix, flag.variable.substr(kPrefix.size()));
    if (environment_variable(opposite.c_str())) return FlagUse{&flag, opposite, "off"};
  }
  return environment_variable(flag.variable.c_str()).transform([&](const std::string& value) {
    return FlagUse{&flag, flag.variable, value};
  });
}

void apply_use(const FlagUse& use) try {
  const Flag& flag = *use.flag;
  if (!flag.value.empty()) return flag.apply(use.value);
  const bool on = parse_switch(use.value);
  if (on || flag.spellings.contains('!')) flag.apply(on ? "on" : "off");
} catch (const Error& error) {
  fail("{}: {}", use.name, error.what());
}

}  // namespace

Args Flag::names() const {
  std::string plain = spellings;
  std::erase(plain, '!');
  return split(plain, ' ');
}

Args apply_flags(std::span<const Flag> flags, const Args& args, size_t most_operands) {
  const auto [given, operands] = parse_arguments(flags, args, most_operands);
  if (!given.empty() && given.front().flag->role == Flag::Role::kQuestion) {
    apply_use(given.front());
    return {};
  }
  std::vector<FlagUse> uses;
  for (const Flag& flag : flags) {
    if (flag.variable.empty() || std::ranges::contains(given, &flag, &FlagUse::flag)) continue;
    if (const std::optional<FlagUse> use = use_in_environment(flag)) uses.push_back(*use);
  }
  uses.append_range(given);
  std::ranges::stable_partition(uses, [](const FlagUse& use) { return use.flag->role == Flag::Role::kLogging; });
  std::ranges::for_each(uses, apply_use);
  return operands;
}

}  // namespace gallop
