#include "engine/placement/deployment.h"

#include <algorithm>
#include <ranges>

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "engine/measure.h"
#include "engine/placement/device_plan.h"
#include "engine/runtime_choice.h"

namespace gallop {
namespace {

// Enough for the default top-k, with room for what penalties and a grammar take away.
constexpr int kShortlist = 128;

std::vector<DeviceInfo> default_devices(std::span<const DeviceInfo> all) {
  using enum DeviceInfo::Kind;
  const bool has_card = std::ranges::contains(all, kGpu, &DeviceInfo::kind);
  std::vector<DeviceInfo> chosen;
  for (const auto kind : {kWorker, has_card ? kGpu : kIntegratedGpu}) {
    for (const DeviceInfo& each : all) {
      const bool is_known = !each.card.empty() && std::ranges::contains(chosen, each.card, &DeviceInfo::card);
      if (each.kind == kind && !is_known) chosen.push_back(each);
    }
  }
  return chosen;
}

std::vector<DeviceOffer> find_offers(const DeviceOptions& options) {
  if (options.names && options.names->empty() && options.draft_device.value_or("").empty()) return {};
  connect_workers(options.workers);
  std::vector<DeviceOffer> offers;
  for (DeviceInfo& info : choose_devices(options, list_devices())) offers.push_back({std::move(info)});
  return offers;
}

// For the drafters or the projector. Adds an offer if that is to have a device of its own.
int place_companion(bool offloads, const std::optional<std::string>& device, std::vector<DeviceOffer>& offers) {
  if (!offloads || device == "") return kHost;
  if (!device) return static_cast<int>(std::ranges::count(offers, true, &DeviceOffer::takes_layers)) - 1;
  DeviceInfo info = device_among(list_devices(), *device);
  const auto found = std::ranges::find(offers, info.name, [](const DeviceOffer& each) { return each.info.name; });
  if (found != offers.end()) return static_cast<int>(found - offers.begin());
  offers.push_back({.info = std::move(info), .takes_layers = false});
  return static_cast<int>(offers.size()) - 1;
}

// The host holds a copy of every page and state for the checkpoints, wherever their layers are.
Footprint without_weights(Footprint footprint) {
  footprint.weights = footprint.experts = footprint.tape = 0;
  return footprint;
}

Footprint host_footprint(const EngineOptions& options, const Program& program, const DevicePlan& plan,
                         std::span<const DeviceOffer> offers) {
  Footprint total = without_weights(footprint_of(program, options.key_type, options.value_type));
  for (size_t op = 0; op < program.ops.size(); ++op) {
    if (plan.places[op] != kHost && offers[plan.places[op]].objections[op].empty()) continue;
    const Footprint own = footprint_of(program.ops[op], options.key_type, options.value_type);
    total += {.weights = own.weights, .experts = own.experts, .tape = own.tape};
  }
  return total;
}

}  // namespace

DevicePtr Deployment::last_device() const {
  const auto found = std::ranges::find_last_if(target, [](const DevicePtr& each) { return each != nullptr; });
  return found.empty() ? nullptr : found.front();
}

RuntimeOptions runtime_options(const EngineOptions& options) {
  if (options.slots > kMaxPassRows) fail("there can be at most {} slots", kMaxPassRows);
  const bool drafts = !options.draft_sources || !options.draft_sources->empty();
  return {.sequences = options.slots,
          .key_type = options.key_type,
          .value_type = options.value_type,
          .repack = options.repack,
          .lock_weights = options.lock_weights,
          .longest_chain = std::clamp(drafts ? options.max_draft : 0, kWidestMeasured - 1, kMaxDrafts),
          .shortlist = kShortlist};
}

std::vector<DeviceInfo> choose_devices(const DeviceOptions& options, std::span<const DeviceInfo> all) {
  std::vector<DeviceInfo> chosen = options.names ? std::vector<DeviceInfo>() : default_devices(all);
  for (const std::string& name : options.names.value_or(std::vector<std::string>())) {
    chosen.push_back(device_among(all, name));
    if (std::ranges::count(chosen, chosen.back().name, &DeviceInfo::name) > 1) fail("--device names {} twice", name);
  }
  if (chosen.empty() || options.layers == 0) return {};
  if (options.split_mode == "none") {
    if (options.main_device < 0) return {};
    if (options.main_device >= std::ssize(chosen)) {
      fail("--main-gpu is {}, but the devices are numbered from 0 to {}", options.main_device, chosen.size() - 1);
    }
    return {chosen[options.main_device]};
  }
  if (options.split_mode != "layer" && chosen.size() > 1) {
    fail("--split-mode {} is not supported; use layer, or none for one device", options.split_mode);
  }
  return chosen;
}

Deployment deploy(const EngineOptions& options, const Model& model, const DrafterNeeds& drafters, size_t images) {
  const Program& program = model.program;
  std::vector offers = find_offers(options.devices);
  if (offers.empty() && options.devices.layers.value_or(0) > 0) {
    log::info("-ngl/--gpu-layers has no effect: no GPU is in use; --list-devices shows those that this build finds");
  }
  const int drafter_place = place_companion(options.devices.offloads_drafters, options.devices.draft_device, offers);
  const int image_place = place_companion(images > 0 && options.images.offload, options.images.device, offers);
  const size_t host_images = (image_place == kHost ? images : 0) + (images > 0 ? kEmbeddingCacheBytes : 0);
  if (offers.empty()) {
    return {{},
            nullptr,
            options.draft_window,
            plan_memory(options, model.trained_context, footprint_of(program, options.key_type, options.value_type),
                        drafters.on_host, usable_memory(), host_images)};
  }

  Cargo cargo{program,    runtime_options(options), model.trained_context, drafters.on_device, drafter_place, images,
              image_place};
  cargo.options.context = kPageTokens;
  std::vector<DevicePtr> devices;
  for (DeviceOffer& offer : offers) {
    devices.push_back(open_device(offer.info.name, thread_count(options)));
    offer.objections = find_objections(devices.back(), program, cargo.options);
  }
  const DevicePlan plan = plan_devices(options, cargo, offers);
  const auto device_at = [&](int place) { return place == kHost ? nullptr : devices[place]; };

  size_t memory = usable_memory();
  std::vector<MemoryUse> uses;
  for (const auto [offer, use] : std::views::zip(offers, plan.uses)) {
    if (offer.info.shares_host_memory) memory -= std::min(memory, use.total());
    log::info("{} ({}): up to {} of {} free: weights {}, drafters {}, slots and buffers {}, context of {} tokens {}{}",
              offer.info.name, offer.info.description, format_bytes(use.total()), format_bytes(offer.info.free_bytes),
              format_bytes(use.weights), format_bytes(use.drafters), format_bytes(use.buffers), plan.context,
              format_bytes(use.context), use.images > 0 ? ", images " + format_bytes(use.images) : "");
    uses.push_back({offer.info.name,
                    offer.info.total_bytes,
                    {{"weights", use.weights},
                     {"drafters", use.drafters},
                     {"images", use.images},
                     {"slots and buffers", use.buffers},
                     {"context", use.context}}});
  }
  const bool is_cut = plan.draft_window < plan.context && drafters.on_device.token > 0;
  if (is_cut && !options.draft_window)
    log::info("to fit, the drafter keeps {} tokens of each request", plan.draft_window);
  MemoryPlan host =
      plan_memory(options, plan.context, host_footprint(options, program, plan, offers),
                  drafter_place == kHost ? drafters.on_host : without_weights(drafters.on_host), memory, host_images);
  host.devices.append_range(uses);
  return {{std::from_range, plan.places | std::views::transform(device_at)},
          device_at(drafter_place),
          is_cut ? plan.draft_window : options.draft_window,
          std::move(host),
          device_at(image_place)};
}

}  // namespace gallop
