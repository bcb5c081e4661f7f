#pragma once

#include <cstdint>

namespace gallop {

// llama-server's sampling options, with its defaults.
struct SamplingParams {
  uint64_t seed = 0;
  float temperature = 0.8F;  // 0 or less is greedy.
  int top_k = 40;
  float top_p = 0.95F;
  float min_p = 0.05F;
  bool ignore_eos = false;  // Never choose a token that ends generation.
};

}  // namespace gallop
