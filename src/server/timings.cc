#include "server/timings.h"

#include <algorithm>
#include <cmath>

namespace gallop {
namespace {

double rounded(double value) { return std::round(value * 1000) / 1000; }

Json speculation_json(const Stats& stats) {
  Json sources = Json::object();
  for (const SourceStats& source : stats.sources) {
    sources[source.name] = {{"drafted", source.drafted}, {"accepted", source.accepted}};
  }
  return {{"steps", stats.steps},
          {"tokens_per_step", rounded(stats.tokens_per_step())},
          {"speedup", rounded(stats.speedup())},
          {"sources", std::move(sources)}};
}

}  // namespace

Json timings_json(const Stats& stats) {
  const int timed_tokens = std::max(stats.reply_tokens - 1, 0);  // The first comes with the prompt.
  const int read_tokens = stats.prompt_tokens - stats.unread_tokens;
  const double prompt_ms = read_tokens > 0 ? stats.prompt_ms : 0;
  Json timings = {{"cache_n", stats.cached_tokens},
                  {"prompt_n", read_tokens},
                  {"prompt_ms", prompt_ms},
                  {"prompt_per_token_ms", ratio(prompt_ms, read_tokens)},
                  {"prompt_per_second", ratio(1000.0 * read_tokens, prompt_ms)},
                  {"predicted_n", stats.reply_tokens},
                  {"predicted_ms", stats.reply_ms},
                  {"predicted_per_token_ms", ratio(stats.reply_ms, timed_tokens)},
                  {"predicted_per_second", ratio(1000.0 * timed_tokens, stats.reply_ms)}};
  if (!stats.sources.empty()) {
    timings["draft_n"] = stats.drafted();
    timings["draft_n_accepted"] = stats.accepted();
    timings["speculation"] = speculation_json(stats);
  }
  return timings;
}

Json progress_json(const Stats& stats) {
  return {{"total", whole_prompt(stats)},
          {"cache", stats.cached_tokens},
          {"processed", whole_prompt(stats) - stats.unread_tokens},
          {"time_ms", std::llround(stats.prompt_ms)}};
}

}  // namespace gallop
