#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "sampling/params.h"

namespace gallop {

// Each value is spelled as its flag and its request field spell it.
struct ReasoningDefaults {
  struct LoopGuard {
    std::string action = "force-close";  // Or "stop", or "off".
    int min_tokens = 1024;
    int window = 2048;
    int max_period = 512;
    int min_coverage = 768;
    int check_interval = 32;
    int interventions = 1;
  };

  std::optional<bool> enabled;   // Absent leaves it to the template.
  std::string format = "auto";   // Or "deepseek", "deepseek-legacy" or "none".
  int budget = -1;               // In tokens; -1 is no limit.
  std::string budget_message;    // Forced in before the closing tag.
  std::string effort;            // Empty leaves it to the template.
  std::optional<bool> preserve;  // Whether earlier turns keep their reasoning. Absent leaves it to the template.
  LoopGuard loop_guard;
};

// What a request gets for the fields that it leaves out.
struct RequestDefaults {
  SamplingParams sampling;  // But for its seed.
  int64_t seed = -1;        // -1 draws one for each request.
  std::optional<int> max_tokens;
  bool cache_prompt = true;
  std::vector<std::string> stop;
  std::string grammar;      // GBNF.
  std::string json_schema;  // As JSON text. At most one of the two is set.
  ReasoningDefaults reasoning;
  bool prefill_assistant = true;   // Continue a final message of the assistant.
  bool skip_chat_parsing = false;  // Leave the whole reply in `content`.
  bool verbose = false;            // Add the native reply to OpenAI's.
  int sse_ping_interval = 10;      // The longest silence of a stream, in seconds; -1 is no limit.
};

// The endpoints that can be switched on and off.
struct Endpoints {
  bool metrics = false;
  bool slots = true;
  std::filesystem::path slot_save_path;  // Empty: slots cannot be saved or restored.
};

// Where images may come from, besides the request itself.
struct MediaOptions {
  std::filesystem::path folder;  // Canonical. Empty: no file is read.
  bool fetches = false;          // From any address.
};

struct ModelOptions {
  std::vector<std::string> names;            // What the API calls the model: at least one, and replies use the first.
  std::vector<std::string> tags;             // For display.
  std::string path;                          // For display.
  std::optional<std::string> chat_template;  // Replaces the model's own. Empty means ChatML.
  std::string template_variables = "{}";     // A JSON object; a request's `chat_template_kwargs` override its keys.
  int slots = 0;                             // For display.
  bool infill_suffix_first = false;          // /infill puts the suffix before the prefix.
  RequestDefaults defaults;
  Endpoints endpoints;
  MediaOptions media;
};

}  // namespace gallop
