#pragma once

#include <string>
#include <vector>

#include "apps/bench/bench.h"
#include "apps/bench/report.h"

namespace gallop::bench {

// Throws an Error unless a server at `url` is ready.
void expect_server(const std::string& url);

// Times greedy replies to a few prompts: plain, with each source of drafts alone, with all, and on the other server if
// there is one. Returns the settings that changed the text.
std::vector<std::string> measure_replies(const BenchOptions& options, Report& report);

}  // namespace gallop::bench
