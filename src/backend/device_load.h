#pragma once

#include <cstddef>

#include "backend/runtime.h"

namespace gallop {

// The memory that ops will take on a device, known before they are loaded.
struct DeviceLoad {
  size_t weights = 0;
  size_t state = 0;  // Whatever else does not grow with the context.
  size_t token = 0;
  // Estimates of what a pass works in. The ops of one program share it.
  size_t work = 0, work_token = 0;

  // Adds more ops of the same program.
  DeviceLoad& operator+=(const DeviceLoad& other);
  // Adds another program.
  void add_beside(const DeviceLoad& other);
  size_t bytes(size_t context) const { return weights + state + work + (token + work_token) * context; }
};

// The options' context plays no part.
DeviceLoad device_load(const Program& program, const Op& op, const RuntimeOptions& options);
DeviceLoad device_load(const Program& program, const RuntimeOptions& options);

}  // namespace gallop
