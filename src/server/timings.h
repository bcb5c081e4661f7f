#pragma once

#include "base/json.h"
#include "engine/request.h"

namespace gallop {

inline double ratio(double a, double b, double otherwise = 0) { return b > 0 ? a / b : otherwise; }

inline int whole_prompt(const Stats& stats) { return stats.cached_tokens + stats.prompt_tokens; }

// llama-server's `timings`, and what speculation did.
Json timings_json(const Stats& stats);

// llama-server's `prompt_progress`.
Json progress_json(const Stats& stats);

}  // namespace gallop
