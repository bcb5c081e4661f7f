#include "apps/bench/bench.h"

#include <print>

#include "apps/bench/machine.h"
#include "apps/bench/replies.h"
#include "apps/serve_flags.h"
#include "base/log.h"
#include "base/text.h"
#include "engine/runtime_choice.h"

namespace gallop {

std::vector<Flag> bench_flags(BenchOptions& options) {
  std::vector<Flag> flags = {
      {"--prompt-tokens", "N", "", "The length of the timed prompt, and the context of the timed passes (256)",
       [&](const auto& v) { options.prompt_tokens = parse_number(v, 1, 1 << 20); }},
      {"--reply-tokens", "N", "", "The length of each timed reply (96)",
       [&](const auto& v) { options.reply_tokens = parse_number(v, 2, 1 << 16); }},
      {"--json", "", "", "Print JSON instead of a table", [&](const auto&) { options.json = true; }},
      {"--baseline", "FILE", "", "Compare with the JSON of an earlier run, and fail on a loss beyond the noise",
       [&](const auto& v) { options.baseline = v; }},
      {"--against", "URL", "", "Send the same prompts to a running llama-server that has the same model",
       [&](const auto& v) { options.against = v; }},
  };
  for (Flag& flag : flags) flag.group = "Benchmark";
  flags.append_range(serve_flags(options.serve));
  return flags;
}

void run_bench(BenchOptions options) {
  const bench::Report baseline = options.baseline.empty() ? bench::Report() : bench::read_report(options.baseline);
  if (!options.against.empty()) bench::expect_server(options.against);
  options.serve.uses_projector = false;
  locate_models(options.serve);

  bench::Report report;
  {
    ThreadPool pool(thread_count(options.serve.engine));
    bench::measure_ceilings(pool, report);
    bench::measure_passes(options, pool, report);
  }
  const std::vector<std::string> changed = bench::measure_replies(options, report);
  std::print("{}", options.json ? bench::to_json(report) : bench::to_table(report, baseline));

  if (!changed.empty()) fail("the text differs from plain decoding's with {}", join(changed, ", "));
  log::info("drafts left every reply unchanged");
  if (const auto lost = bench::losses(report, baseline); !lost.empty()) {
    fail("worse than {}, beyond the noise: {}", options.baseline, join(lost, "; "));
  }
}

}  // namespace gallop
