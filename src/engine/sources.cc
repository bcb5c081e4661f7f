#include "engine/sources.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "base/log.h"
#include "base/text.h"
#include "draft/block_drafter.h"
#include "draft/chain_drafter.h"
#include "draft/draft_head.h"
#include "draft/feature_queue.h"
#include "draft/forced_drafter.h"
#include "draft/history_drafter.h"
#include "draft/model_drafter.h"
#include "draft/recycle_drafter.h"
#include "engine/measure.h"

namespace gallop {
namespace {

struct TrainedType {
  DrafterKind kind;
  DraftSource source;
  std::string_view name;
};

constexpr auto kTrainedTypes = std::to_array<TrainedType>({
    {DrafterKind::kMtp, DraftSource::kMtp, "mtp"},
    {DrafterKind::kDflash, DraftSource::kDflash, "dflash"},
    {DrafterKind::kDflash2, DraftSource::kDflash2, "dflash2"},
    {DrafterKind::kDspark, DraftSource::kDspark, "dspark"},
    {DrafterKind::kEagle3, DraftSource::kEagle3, "eagle3"},
});

const TrainedType& type_of(DrafterKind kind) { return *std::ranges::find(kTrainedTypes, kind, &TrainedType::kind); }

// The types that ask for a drafter of this kind, or for a plain model.
std::vector<DraftSource> sources_of(std::optional<DrafterKind> kind) {
  if (!kind) return {DraftSource::kModel};
  if (kind == DrafterKind::kDflash2 || kind == DrafterKind::kDspark)
    return {type_of(*kind).source, DraftSource::kDflash};
  return {type_of(*kind).source};
}

void expect_same_vocabulary(const Gguf& file, const Tokenizer& tokenizer) {
  if (const auto difference = tokenizer.difference_from(Tokenizer(file))) {
    fail("{} cannot draft for this model, as their vocabularies differ: {}", file.path().string(), *difference);
  }
}

DeviceLoad drafter_load(const Program& program, const EngineOptions& options) {
  return device_load(program, {options.slots, 0, options.draft_key_type, options.draft_value_type});
}

bool has_tokenizer(const Gguf& file) {
  const std::string_view model = file.find<std::string_view>("tokenizer.ggml.model").value_or("none");
  return model != "none" && model != "no_vocab";
}

}  // namespace

SourceLoader::SourceLoader(const EngineOptions& options, const Gguf& target_file, Program& target,
                           const Tokenizer& tokenizer)
    : named_(options.draft_sources) {
  if (!options.draft_model.empty()) open_draft_file(options, target, tokenizer);
  if (wants(DraftSource::kMtp) && !found_.contains(DraftSource::kMtp) && has_mtp(target_file)) {
    add_trained(DrafterKind::kMtp, target_file, target, options);
  }
  if (target.features) feature_width_ = target.features->width;
  if (named_) explain_missing_types(target_file);
}

void SourceLoader::open_draft_file(const EngineOptions& options, Program& target, const Tokenizer& tokenizer) {
  const Gguf& file = draft_file_.emplace(options.draft_model);
  const std::optional<DrafterKind> kind = drafter_kind(file);
  if (std::ranges::none_of(sources_of(kind), [&](DraftSource source) { return wants(source); })) {
    return log::info("{} is not loaded, because --spec-type leaves its kind out", file.path().string());
  }
  if (kind) {
    if (has_tokenizer(file)) expect_same_vocabulary(file, tokenizer);
    return add_trained(*kind, file, target, options);
  }
  found_.insert(DraftSource::kModel);
  Model loaded = load_model(file);
  Footprint own = footprint_of(loaded.program, options.draft_key_type, options.draft_value_type);
  // It keeps a window of each slot's text, and no checkpoints.
  own.buffers += options.slots * (std::exchange(own.token, 0) * kDraftModelWindow + std::exchange(own.state, 0));
  needs_.on_host += own;
  DeviceLoad load = drafter_load(loaded.program, options);
  load.state += options.slots * (std::exchange(load.token, 0) + std::exchange(load.work_token, 0)) * kDraftModelWindow;
  needs_.on_device.add_beside(load);
  networks_.emplace_back([model = std::move(loaded)](const DrafterSetting& setting) mutable {
    return make_model_drafter(std::move(model.program), model.trained_context, setting);
  });
  expect_same_vocabulary(file, tokenizer);
}

void SourceLoader::add_trained(DrafterKind kind, const Gguf& file, Program& target, const EngineOptions& options) {
  found_.insert_range(sources_of(kind));
  const auto add = [&](auto make, auto loaded) {
    needs_.on_host += footprint_of(loaded.program, options.draft_key_type, options.draft_value_type);
    needs_.on_host.weights += DraftHead::most_bytes(loaded.head, false);
    needs_.on_device.add_beside(drafter_load(loaded.program, options));
    needs_.on_device.add_beside(
        {DraftHead::most_bytes(loaded.head, true), options.slots * FeatureQueue::most_bytes(loaded.features)});
    networks_.emplace_back([make, kind, network = std::move(loaded)](const DrafterSetting& setting) mutable {
      return make(std::string(type_of(kind).name), std::move(network), setting);
    });
  };
  if (kind == DrafterKind::kMtp) return add(make_chain_drafter, load_mtp(file, target, options.rope));
  if (kind == DrafterKind::kEagle3) return add(make_chain_drafter, load_eagle3(file, target));
  add(make_block_drafter, load_dflash(file, target));
}

void SourceLoader::explain_missing_types(const Gguf& target_file) const {
  const auto is_missing = [&](DraftSource source) { return wants(source) && !found_.contains(source); };
  if (is_missing(DraftSource::kModel)) fail("--spec-type asks for a draft model; name one with -md");
  for (const auto& [kind, source, name] : kTrainedTypes) {
    if (!is_missing(source)) continue;
    if (kind == DrafterKind::kMtp) {
      log::warning("mtp cannot run: {} has no MTP block; name a separate one with -md", target_file.path().string());
    } else if (!draft_file_) {
      log::warning("{} cannot run: it needs a drafter's file; name one with -md", name);
    } else {
      const std::optional<DrafterKind> held = drafter_kind(*draft_file_);
      log::warning("{} cannot run: the kind of {} is {}", name, draft_file_->path().string(),
                   held ? type_of(*held).name : "draft-model");
    }
  }
}

std::vector<Source> SourceLoader::load(const DrafterSetting& setting) {
  std::vector<Source> sources;
  if (wants(DraftSource::kHistory)) sources.push_back({make_history_drafter(setting.sequences)});
  for (auto& make : networks_) {
    std::unique_ptr<Drafter> drafter = make(setting);
    if (setting.device) {
      for (const std::string& line : drafter->describe()) log::info("{}: {}", drafter->name(), line);
      measure_costs(*drafter, setting.vocabulary, feature_width_);  // Builds its graphs.
    }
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
    sources.push_back({.drafter = make_forced_drafter(), .only_for_guided = true});
  }
  return sources;
}

}  // namespace gallop
