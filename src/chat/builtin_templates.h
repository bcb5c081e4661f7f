#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace gallop {

// What `--chat-template` takes in place of a template's text.
std::vector<std::string_view> builtin_template_names();

// The built-in template that `source` names, ChatML if it is empty, or else `source`. Throws an Error for what looks
// like a name but is not one of ours.
std::string resolve_template(std::string source);

}  // namespace gallop
