#pragma once

#include <span>
#include <string>
#include <vector>

#include "backend/device.h"
#include "backend/device_load.h"
#include "engine/engine.h"

namespace gallop {

inline constexpr int kHost = -1;

struct DeviceOffer {
  DeviceInfo info;
  std::vector<std::string> objections;  // For each op of the target, or none.
  bool takes_layers = true;
};

// What is to go on the devices.
struct Cargo {
  const Program& target;
  RuntimeOptions options;
  int trained_context;
  DeviceLoad drafters;
  int drafter_device;
  size_t images = 0;
  int image_device = kHost;
};

struct DevicePlan {
  // For each op of the target, an offer or kHost. It may be an offer that objects to the op, which then counts as the
  // host's.
  std::vector<int> places;
  int context = 0;
  int draft_window = 0;
  struct Use {
    size_t weights = 0, drafters = 0, buffers = 0, context = 0, images = 0;

    size_t total() const { return weights + drafters + buffers + context + images; }
  };
  std::vector<Use> uses;  // For each offer.
};

// Shares the ops out. To make them fit, it gives up what `options` leave unset, in this order: the drafters' older
// tokens, the context, the experts of the first layers, and those layers. Throws an Error, which says what to change,
// if that is not enough.
DevicePlan plan_devices(const EngineOptions& options, const Cargo& cargo, std::span<const DeviceOffer> offers);

}  // namespace gallop
