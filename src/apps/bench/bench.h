#pragma once

#include <string>
#include <vector>

#include "apps/flag.h"
#include "apps/serve.h"

namespace gallop {

struct BenchOptions {
  ServeOptions serve;
  int prompt_tokens = 256;
  int reply_tokens = 96;
  bool json = false;
  std::string baseline;  // The file of an earlier run with `json`.
  std::string against;   // The URL of another server that has the same model.
};

// Those of `gallop bench`, with those of `gallop serve`. They write to `options`, which must outlive them.
std::vector<Flag> bench_flags(BenchOptions& options);

// Prints the figures, and then throws an Error if drafts changed the text or a speed fell below the baseline.
void run_bench(BenchOptions options);

}  // namespace gallop
