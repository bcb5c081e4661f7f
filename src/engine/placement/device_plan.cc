#include "engine/placement/device_plan.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <regex>

#include "base/log.h"
#include "base/text.h"
#include "engine/memory_plan.h"

namespace gallop {
namespace {

constexpr int kLeastDraftWindow = 4096;
constexpr int kByLayer = -2;

// The highest multiple of `step` from `least` to `most` that passes, or else `least`.
int highest(int least, int most, int step, const auto& passes) {
  if (most <= least || passes(most)) return most;
  const auto steps = std::views::iota(least / step + 1, most / step + 1);
  const auto failing = std::ranges::partition_point(steps, [&](int count) { return passes(count * step); });
  return std::max(least, (least / step + static_cast<int>(failing - steps.begin())) * step);
}

int place_named(const std::string& name, std::span<const DeviceOffer> offers) {
  if (name == "CPU" || name.ends_with("_Host")) return kHost;
  const auto found = std::ranges::find(offers, name, [](const DeviceOffer& each) { return each.info.name; });
  if (found == offers.end()) fail("--override-tensor names {}, which is not among the devices in use", name);
  return static_cast<int>(found - offers.begin());
}

std::regex compile_rule(const TensorRule& rule) try {
  return std::regex(rule.pattern);
} catch (const std::regex_error& error) {
  fail("--override-tensor: '{}' is not a regular expression: {}", rule.pattern, error.what());
}

class Fitter {
 public:
  Fitter(const EngineOptions& options, const Cargo& cargo, std::span<const DeviceOffer> offers)
      : options_(options),
        cargo_(cargo),
        offers_(offers),
        layers_(layers_of_ops(cargo.target)),
        depth_(static_cast<int>(cargo.target.layer_outputs.size())),
        fixed_(cargo.target.ops.size(), kByLayer),
        splitting_(static_cast<int>(std::ranges::count(offers, true, &DeviceOffer::takes_layers))) {
    for (const Op& op : cargo.target.ops) loads_.push_back(device_load(cargo.target, op, cargo.options));
    for (const TensorRule& rule : options.devices.rules | std::views::reverse) apply(rule);
    for (auto [op, place] : std::views::zip(cargo.target.ops, fixed_)) {
      if (!options.devices.offloads_cache && has_state(op)) place = kHost;
    }
  }

  DevicePlan fit() const {
    const std::optional<int> stated = stated_context(options_);
    Choice choice{stated.value_or(cargo_.trained_context), 0,
                  splitting_ == 0 ? 0 : std::min(options_.devices.layers.value_or(kAllLayers), depth_ + 1), depth_};
    choice.draft_window = options_.draft_window.value_or(choice.context);
    if (!options_.fit.enabled) return plan(choice);
    const auto shrink = [&](int Choice::* part, int least, int step) {
      choice.*part = highest(least, choice.*part, step, [&](int value) {
        Choice trial = choice;
        trial.*part = value;
        return fits(plan(trial), true);
      });
    };
    if (!options_.draft_window) shrink(&Choice::draft_window, kLeastDraftWindow, kLeastDraftWindow);
    if (!stated) shrink(&Choice::context, options_.fit.least_context, kContextStep);
    if (!options_.devices.layers) {
      if (options_.devices.rules.empty()) shrink(&Choice::expert_layers, 0, 1);
      shrink(&Choice::layers, 0, 1);
    }
    DevicePlan chosen = plan(choice);
    if (!fits(chosen, false)) refuse(chosen);
    if (!fits(chosen, true)) log::warning("a device is left with less free memory than --fit-target asks for");
    return chosen;
  }

 private:
  struct Choice {
    int context, draft_window;
    int layers, expert_layers;  // The last ones, which are on the devices.
  };

  void apply(const TensorRule& rule) {
    const std::regex pattern = compile_rule(rule);
    const int place = place_named(rule.device, offers_);
    const auto matches = [&](const Matrix* matrix) { return std::regex_search(matrix->tensor.name, pattern); };
    for (auto [op, layer, fixed] : std::views::zip(cargo_.target.ops, layers_, fixed_)) {
      if (layer < rule.layers && std::ranges::any_of(matrices_of(op), matches)) fixed = place;
    }
  }

  // Where an op goes if its layer goes to `place`.
  int place_of(size_t op, int place, const Choice& choice) const {
    if (fixed_[op] != kByLayer) return fixed_[op];
    const bool is_left =
        std::holds_alternative<Experts>(cargo_.target.ops[op]) && layers_[op] < depth_ - choice.expert_layers;
    return is_left ? kHost : place;
  }

  bool loads(size_t op, int place) const {
    return place != kHost && (offers_[place].objections.empty() || offers_[place].objections[op].empty());
  }

  DevicePlan::Use use_of(int place, const DeviceLoad& load, const Choice& choice) const {
    DevicePlan::Use use{load.weights, 0, load.state + load.work, (load.token + load.work_token) * choice.context};
    if (place == cargo_.drafter_device) {
      use.drafters =
          cargo_.drafters.bytes(std::min<size_t>(choice.context, size_t{1} * choice.draft_window * options_.slots));
    }
    if (place == cargo_.image_device) use.images = cargo_.images;
    return use;
  }

  size_t room(int place, bool with_margin) const {
    const DeviceInfo& info = offers_[place].info;
    if (!with_margin) return info.free_bytes;
    const auto& margins = options_.fit.margins_mib;
    const size_t margin =
        std::min<size_t>(margins[std::min<size_t>(place, margins.size() - 1)] << 20, info.total_bytes / 8);
    return info.free_bytes - std::min(info.free_bytes, margin);
  }

  // Where the host's memory is the device's, the checkpoints' copy of the cache needs room there too.
  size_t need(int place, const DevicePlan::Use& use, bool with_margin) const {
    return use.total() + (with_margin && offers_[place].info.shares_host_memory ? use.context : 0);
  }

  bool fits(const DevicePlan& planned, bool with_margin) const {
    return std::ranges::all_of(std::views::iota(0, static_cast<int>(offers_.size())), [&](int place) {
      return need(place, planned.uses[place], with_margin) <= room(place, with_margin);
    });
  }

  std::vector<int> split_by_shares(const Choice& choice) const {
    std::vector<double> ends = options_.devices.shares;
    ends.resize(splitting_);
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    if (ends.back() <= 0) fail("--tensor-split gives none of the {} devices a share", splitting_);
    std::vector<int> places(depth_ + 1 - choice.layers, kHost);
    for (int layer = 0; layer < choice.layers; ++layer) {
      places.push_back(
          static_cast<int>(std::ranges::upper_bound(ends, ends.back() * layer / choice.layers) - ends.begin()));
    }
    return places;
  }

  // Each device in turn takes layers up to `fill` times its room. Returns none if some are then left over.
  std::vector<int> split_by_fill(const Choice& choice, double fill) const {
    std::vector<int> places(depth_ + 1 - choice.layers, kHost);
    DeviceLoad load;
    for (int place = 0; std::ssize(places) <= depth_;) {
      const auto ops = std::ranges::equal_range(layers_, std::ssize(places));
      for (size_t op = ops.begin() - layers_.begin(); std::cmp_less(op, ops.end() - layers_.begin()); ++op) {
        if (place_of(op, place, choice) == place && loads(op, place)) load += loads_[op];
      }
      if (static_cast<double>(need(place, use_of(place, load, choice), true)) <=
          fill * static_cast<double>(room(place, true) + 1)) {
        places.push_back(place);
      } else if (load = {}; ++place == splitting_) {
        return {};
      }
    }
    return places;
  }

  // The fullest device is as empty as it can be.
  std::vector<int> split_evenly(const Choice& choice) const {
    const auto fill = [](int steps) { return std::exp2(-steps / 256.0); };
    constexpr int kSteps = 48 * 256;
    return split_by_fill(choice,
                         fill(highest(0, 2 * kSteps, 1,
                                      [&](int steps) { return !split_by_fill(choice, fill(steps - kSteps)).empty(); }) -
                              kSteps));
  }

  DevicePlan plan(const Choice& choice) const {
    const bool by_shares = splitting_ > 1 && !options_.devices.shares.empty();
    const std::vector by_layer = by_shares ? split_by_shares(choice) : split_evenly(choice);
    DevicePlan planned{{}, choice.context, choice.draft_window};
    std::vector<DeviceLoad> held(offers_.size());
    for (size_t op = 0; op < layers_.size(); ++op) {
      const bool follows = op > 0 && std::holds_alternative<Join>(cargo_.target.ops[op]);
      const int place = place_of(op, by_layer[layers_[follows ? op - 1 : op]], choice);
      planned.places.push_back(place);
      if (loads(op, place)) held[place] += loads_[op];
    }
    for (int place = 0; place < std::ssize(offers_); ++place)
      planned.uses.push_back(use_of(place, held[place], choice));
    return planned;
  }

  [[noreturn]] void refuse(const DevicePlan& planned) const {
    std::vector<std::string> needs;
    for (const auto [offer, use] : std::views::zip(offers_, planned.uses)) {
      needs.push_back(std::format("{} of the {} free on {}", format_bytes(use.total()),
                                  format_bytes(offer.info.free_bytes), offer.info.name));
    }
    fail(
        "this needs {}. Lower -c or -np, quantise the cache with -ctk q8_0 -ctv q8_0, leave -ngl and -ts unset, or "
        "take "
        "the risk with --fit off",
        join(needs, ", and "));
  }

  const EngineOptions& options_;
  const Cargo& cargo_;
  std::span<const DeviceOffer> offers_;
  std::vector<int> layers_;  // Of each op.
  int depth_;
  std::vector<int> fixed_;  // For each op, the place that a flag gives it, or kByLayer.
  int splitting_;           // The leading offers, which take layers.
  std::vector<DeviceLoad> loads_;
};

}  // namespace

DevicePlan plan_devices(const EngineOptions& options, const Cargo& cargo, std::span<const DeviceOffer> offers) {
  return Fitter(options, cargo, offers).fit();
}

}  // namespace gallop
