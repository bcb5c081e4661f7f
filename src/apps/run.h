#pragma once

#include <optional>
#include <string>

#include "apps/flag.h"
#include "apps/serve.h"

namespace gallop {

struct RunOptions {
  ServeOptions serve{.engine = {.slots = 1}};
  std::string system_prompt;
  bool logging_chosen = false;
};

// The flags of `gallop serve`, and its own. They write to `options`, which must outlive them.
Flags run_flags(RunOptions& options);

// `model` is a path or a repository. Answers the prompt and what is piped in, or with neither, chats on the terminal.
void run_chat(RunOptions options, const std::string& model, const std::optional<std::string>& prompt);

}  // namespace gallop
