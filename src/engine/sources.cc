#include "engine/sources.h"

#include <algorithm>
#include <ranges>

#include "backend/cpu/cpu_runtime.h"
#include "base/log.h"
#include "base/text.h"
#include "draft/history_drafter.h"
#include "draft/model_drafter.h"
#include "draft/recycle_drafter.h"
#include "engine/measure.h"

namespace gallop {

SourceLoader::SourceLoader(const EngineOptions& options, const Tokenizer& tokenizer)
    : options_(options), vocabulary_(tokenizer.size()) {
  if (options.draft_model.empty()) {
    if (options.draft_sources && wants(DraftSource::kModel))
      fail("--spec-type asks for a draft model; name one with -md");
    return;
  }
  if (!wants(DraftSource::kModel)) {
    log::info("the draft model is not loaded, because --spec-type leaves it out");
    return;
  }
  draft_file_.emplace(options.draft_model);
  if (const auto difference = tokenizer.difference_from(Tokenizer(*draft_file_))) {
    fail("{} cannot draft for this model, as their vocabularies differ: {}", options.draft_model.string(), *difference);
  }
  draft_model_ = load_model(*draft_file_);
}

bool SourceLoader::wants(DraftSource source) const {
  return !options_.draft_sources || options_.draft_sources->contains(source);
}

std::vector<Source> SourceLoader::load(ThreadPool& pool) {
  std::vector<Source> sources;
  if (wants(DraftSource::kHistory)) sources.push_back({make_history_drafter(options_.slots)});
  if (draft_file_) sources.push_back(load_draft_model(pool));
  if (wants(DraftSource::kRecycle)) sources.push_back({make_recycle_drafter(vocabulary_)});
  if (sources.empty()) {
    log::info("speculative decoding is off");
  } else {
    const auto name = [](const Source& source) { return source.drafter->name(); };
    log::info("speculative decoding enabled: {}", join(sources | std::views::transform(name), ", "));
  }
  return sources;
}

Source SourceLoader::load_draft_model(ThreadPool& pool) {
  const int window = std::clamp(draft_model_.trained_context, 4 * kMaxDrafts, kDraftWindow);
  const int vocabulary = std::min(vocabulary_, draft_model_.program.logits.width);
  auto runtime = make_cpu_runtime(std::move(draft_model_.program),
                                  {.sequences = options_.slots, .context = options_.slots * window}, pool);
  const CostCurve costs = measure_costs(*runtime, vocabulary);
  log::info("draft model {}: a step takes {:.1f} ms", options_.draft_model.filename().string(), costs.ms(1));
  return {make_model_drafter(std::move(runtime), options_.slots, window, vocabulary), DrafterAccount(costs)};
}

}  // namespace gallop
