#pragma once

#include <limits>
#include <optional>
#include <string>
#include <vector>

namespace gallop {

inline constexpr int kAllLayers = std::numeric_limits<int>::max();

// Moves each op that has a tensor whose name matches.
struct TensorRule {
  std::string pattern;      // ECMAScript, found anywhere in the name.
  std::string device;       // "CPU" is our own kernels.
  int layers = kAllLayers;  // It holds for this many of the first.
};

struct DeviceOptions {
  std::optional<std::vector<std::string>> names;  // Absent is every GPU and worker. With none, all runs on our kernels.
  std::vector<std::string> workers;               // Each as host:port.
  std::optional<int> layers;  // The last ones go on the devices, and the head counts as one. Absent is as many as fit.
  std::string split_mode = "layer";
  int main_device = 0;            // The only one, if the mode is "none".
  std::vector<double> shares;     // Of the layers. If empty, the devices are filled alike.
  std::vector<TensorRule> rules;  // The first that matches counts.
  bool offloads_cache = true;
  std::optional<std::string> draft_device;  // Absent is the last device; empty is our own kernels.
  bool offloads_drafters = true;
};

}  // namespace gallop
