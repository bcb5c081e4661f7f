#include "engine/sources.h"

#include <ranges>

#include "base/log.h"
#include "base/text.h"
#include "draft/chain_drafter.h"
#include "draft/history_drafter.h"
#include "draft/model_drafter.h"
#include "draft/recycle_drafter.h"
#include "engine/measure.h"

namespace gallop {

SourceLoader::SourceLoader(const EngineOptions& options, const Gguf& target_file, Program& target,
                           const Tokenizer& tokenizer)
    : named_(options.draft_sources) {
  if (!options.draft_model.empty()) open_draft_file(options, target, tokenizer);
  if (wants(DraftSource::kMtp) && !found_.contains(DraftSource::kMtp) && has_mtp(target_file)) {
    add_mtp(target_file, target, options.rope);
  }
  if (target.features) feature_width_ = target.features->width;
  if (!named_) return;
  if (wants(DraftSource::kModel) && !found_.contains(DraftSource::kModel)) {
    fail("--spec-type asks for a draft model; name one with -md");
  }
  if (wants(DraftSource::kMtp) && !found_.contains(DraftSource::kMtp)) {
    log::warning("mtp cannot run: {} has no MTP block; name a separate one with -md", target_file.path().string());
  }
}

void SourceLoader::open_draft_file(const EngineOptions& options, Program& target, const Tokenizer& tokenizer) {
  const Gguf& file = draft_file_.emplace(options.draft_model);
  const DraftSource kind = is_separate_mtp(file) ? DraftSource::kMtp : DraftSource::kModel;
  if (!wants(kind)) return log::info("{} is not loaded, because --spec-type leaves its kind out", file.path().string());
  if (const auto difference = tokenizer.difference_from(Tokenizer(file))) {
    fail("{} cannot draft for this model, as their vocabularies differ: {}", file.path().string(), *difference);
  }
  if (kind == DraftSource::kMtp) return add_mtp(file, target, options.rope);
  found_.insert(kind);
  networks_.emplace_back([model = load_model(file)](const DrafterSetting& setting) mutable {
    return make_model_drafter(std::move(model.program), model.trained_context, setting);
  });
}

void SourceLoader::add_mtp(const Gguf& file, Program& target, const RopeOverrides& rope) {
  found_.insert(DraftSource::kMtp);
  networks_.emplace_back([network = load_mtp(file, target, rope)](const DrafterSetting& setting) mutable {
    return make_chain_drafter("mtp", std::move(network), setting);
  });
}

std::vector<Source> SourceLoader::load(const DrafterSetting& setting) {
  std::vector<Source> sources;
  if (wants(DraftSource::kHistory)) sources.push_back({make_history_drafter(setting.sequences)});
  for (auto& make : networks_) {
    std::unique_ptr<Drafter> drafter = make(setting);
    const CostCurve costs = measure_costs(*drafter, setting.vocabulary, feature_width_);
    log::info("{}: a round of drafting takes {:.1f} ms", drafter->name(), costs.ms(1));
    sources.push_back({std::move(drafter), DrafterAccount(costs)});
  }
  if (wants(DraftSource::kRecycle)) sources.push_back({make_recycle_drafter()});
  if (sources.empty()) {
    log::info("speculative decoding is off");
  } else {
    const auto name = [](const Source& source) { return source.drafter->name(); };
    log::info("speculative decoding enabled: {}", join(sources | std::views::transform(name), ", "));
  }
  return sources;
}

}  // namespace gallop
