#pragma once

#include <optional>
#include <vector>

#include "base/thread_pool.h"
#include "engine/engine.h"
#include "engine/speculator.h"

namespace gallop {

// The drafters that the options ask for, with the files that they read.
class SourceLoader {
 public:
  // Opens and checks the files, before anything slow is done. Throws an Error that names the cause.
  SourceLoader(const EngineOptions& options, const Tokenizer& tokenizer);

  // Logs what will run. This object and `pool` must outlive the result.
  std::vector<Source> load(ThreadPool& pool);

 private:
  bool wants(DraftSource source) const;
  Source load_draft_model(ThreadPool& pool);

  EngineOptions options_;
  int vocabulary_;
  std::optional<Gguf> draft_file_;
  Model draft_model_;
};

}  // namespace gallop
