#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "apps/flag_values.h"

namespace gallop {

using Args = std::vector<std::string>;
using FlagValue = const std::string&;

// One of llama-server's flags, or one of ours in the same style. CLI11 cannot read these: to it `-hf` is `-h -f`.
struct Flag {
  enum class Role {
    kQuestion,  // Asks for a printout. If one is given, no other flag is applied.
    kLogging,   // Applied first, so that it governs what the others log.
    kSetting,
    kSecret,   // A setting that no error may quote.
    kIgnored,  // For these two, `help` is the reason, which a run of flags shares.
    kRefused,
  };

  // Separated by spaces. One after `!` turns a switch off.
  std::string spellings;
  // What the help calls it, with a word for each argument. Empty for a switch, and in brackets if it may be left out.
  std::string value;
  std::string variable;  // In the environment; it yields to the flag. May be empty.
  std::string help;
  // Called for each use, in order. A switch gets "on" or "off". Throws an Error for a bad value.
  std::function<void(FlagValue)> apply;
  std::string group;  // Its heading in the help.
  Role role = Role::kSetting;

  // The spellings, as they are typed.
  Args names() const;
};

using Flags = std::vector<Flag>;

// Applies the flags in `args`, and the variables of the others. Takes `_` for `-`, and a value after `=`. Returns the
// arguments that are not flags. Throws an Error that names the flag or the variable.
Args apply_flags(std::span<const Flag> flags, const Args& args, size_t most_operands);

}  // namespace gallop
