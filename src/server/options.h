#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sampling/params.h"

namespace gallop {

// What a request gets for the fields that it leaves out.
struct RequestDefaults {
  SamplingParams sampling;  // But for its seed.
  int64_t seed = -1;        // -1 draws one for each request.
  std::optional<int> max_tokens;
  bool cache_prompt = true;
};

struct ModelOptions {
  std::vector<std::string> names;            // What the API calls the model: at least one, and replies use the first.
  std::string path;                          // For display.
  std::optional<std::string> chat_template;  // Replaces the model's own. Empty means ChatML.
  std::string template_variables = "{}";     // A JSON object; a request's `chat_template_kwargs` override its keys.
  int slots = 0;                             // For display.
  RequestDefaults defaults;
};

}  // namespace gallop
