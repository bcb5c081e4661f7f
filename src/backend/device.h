#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/floats.h"

// The devices that ggml offers. ggml/devices.cc implements this.
namespace gallop {

namespace ggml {
class Device;
}

// Null stands for the host, with our own kernels.
using DevicePtr = std::shared_ptr<ggml::Device>;

struct DeviceInfo {
  enum class Kind { kWorker, kGpu, kIntegratedGpu, kOther };  // A software rasteriser is kOther.

  std::string name, description;
  std::string card;  // If known. One card can be a device of several backends.
  Kind kind = Kind::kOther;
  size_t total_bytes = 0, free_bytes = 0;
  bool shares_host_memory = false;
};

// Adds the devices of ggml's RPC workers, each named as host:port. Throws an Error if one does not answer.
void connect_workers(std::span<const std::string> endpoints);
std::vector<DeviceInfo> list_devices();
// Throws an Error that lists the devices if none has this name.
DeviceInfo device_among(std::span<const DeviceInfo> devices, std::string_view name);
DevicePtr open_device(std::string_view name, int threads);

std::unique_ptr<FloatStore> make_float_store(const DevicePtr& device, size_t floats);

// ggml has no way back from a lost worker or a fault in a driver. It then calls `last_words`, on any thread, and the
// process ends with status 1 when that returns.
void on_device_failure(std::function<void(std::string_view message)> last_words);

}  // namespace gallop
