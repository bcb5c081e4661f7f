#pragma once

#include <vector>

#include "apps/flag.h"

namespace gallop {

// llama-server's flags that make no difference here. Each logs one line that says why.
std::vector<Flag> ignored_flags();

// Its flags for features that we lack. Each throws an Error that names the feature, unless it turns the feature off.
std::vector<Flag> refused_flags();

}  // namespace gallop
