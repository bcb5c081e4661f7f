#pragma once

#include <span>
#include <vector>

#include "backend/device_load.h"
#include "backend/placement.h"
#include "engine/memory_plan.h"

namespace gallop {

// What runs where, and in how much memory.
struct Deployment {
  Placement target;
  DevicePtr drafters;
  std::optional<int> draft_window;
  MemoryPlan memory;
  DevicePtr images;

  // Where the target's last layers are, or null.
  DevicePtr last_device() const;
};

// What the drafters need, if they are on the host and if they are on a device.
struct DrafterNeeds {
  Footprint on_host;
  DeviceLoad on_device;
};

// For the target, but without a context.
RuntimeOptions runtime_options(const EngineOptions& options);

// Of the devices that there are, those that get layers. Throws an Error if the options ask for what cannot be.
std::vector<DeviceInfo> choose_devices(const DeviceOptions& options, std::span<const DeviceInfo> all);

// Opens the devices, and fits the model to them and to the host. Throws an Error that says what to change.
// `images` is the memory that a projector may take, if there is one.
Deployment deploy(const EngineOptions& options, const Model& model, const DrafterNeeds& drafters = {},
                  size_t images = 0);

}  // namespace gallop
