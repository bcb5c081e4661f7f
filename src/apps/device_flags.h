#pragma once

#include "apps/flag.h"
#include "engine/placement/device_options.h"

namespace gallop {

// What runs where. `options` must outlive the result.
Flags device_flags(DeviceOptions& options);

}  // namespace gallop
