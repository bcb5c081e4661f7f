#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "engine/placement/deployment.h"
#include "engine/speculator.h"

namespace gallop {

// The drafters that the options ask for, with the files that they read.
class SourceLoader {
 public:
  // Opens and checks the files, before anything slow is done, and taps `target` for the drafters that need it. Throws
  // an Error that names the cause.
  SourceLoader(const EngineOptions& options, const Gguf& target_file, Program& target, const Tokenizer& tokenizer);

  const DrafterNeeds& needs() const { return needs_; }
  // The file that holds the drafter, if it is not the target's.
  const Gguf* draft_file() const { return draft_file_ ? &*draft_file_ : nullptr; }
  // Logs what will run. This object must outlive the result.
  std::vector<Source> load(const DrafterSetting& setting);

 private:
  bool wants(DraftSource source) const { return !named_ || named_->contains(source); }
  void open_draft_file(const EngineOptions& options, Program& target, const Tokenizer& tokenizer);
  void add_trained(DrafterKind kind, const Gguf& file, Program& target, const EngineOptions& options);
  void explain_missing_types(const Gguf& target_file) const;

  std::optional<std::set<DraftSource>> named_;
  std::set<DraftSource> found_ = {DraftSource::kHistory, DraftSource::kRecycle};
  std::optional<Gguf> draft_file_;
  std::vector<std::function<std::unique_ptr<Drafter>(const DrafterSetting&)>> networks_;
  int feature_width_ = 0;
  DrafterNeeds needs_;
};

}  // namespace gallop
