#pragma once

#include <string_view>

#include "apps/flag.h"

namespace gallop {

inline constexpr std::string_view kHowWeightsLoad = "only --no-repack and --mlock change how weights are loaded";

// llama-server's flags that make no difference here. Each logs one line that says why.
Flags ignored_flags();

// Its flags for features that we lack. Each throws an Error that names the feature, unless it turns the feature off.
Flags refused_flags();

}  // namespace gallop
