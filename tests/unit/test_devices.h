#pragma once

#include <cstdlib>
#include <ranges>
#include <string>
#include <vector>

#include "backend/placement.h"

// scripts/test-devices sets GALLOP_TEST_DEVICES to names such as "Vulkan0,none", and GALLOP_TEST_WORKERS to RPC
// workers.
namespace gallop {

inline std::vector<std::string> comma_list(const char* variable, std::string_view otherwise) {
  const char* value = std::getenv(variable);
  return std::views::split(value != nullptr ? value : otherwise, ',') | std::ranges::to<std::vector<std::string>>();
}

// A GPU multiplies floats in half precision.
inline double device_tolerance() { return std::getenv("GALLOP_TEST_DEVICES") != nullptr ? 0.03 : 0; }

class TestDevices {
 public:
  explicit TestDevices(std::string_view otherwise = "none", int threads = 1) {
    connect_workers(comma_list("GALLOP_TEST_WORKERS", ""));
    for (const std::string& name : comma_list("GALLOP_TEST_DEVICES", otherwise)) {
      places_.push_back(name == "none" ? nullptr : open_device(name, threads));
    }
  }

  size_t size() const { return places_.size(); }
  const DevicePtr& last() const { return places_.back(); }

  // The places take turns, `run` ops at a time. By default each gets one equal share, whatever layer that cuts.
  Placement spread(const Program& program, size_t run = 0) const {
    const size_t ops = program.ops.size();
    Placement placement(ops);
    for (size_t op = 0; op < ops; ++op) placement[op] = places_[run > 0 ? op / run % size() : op * size() / ops];
    return placement;
  }

  std::unique_ptr<Runtime> load(const Program& program, const RuntimeOptions& options, ThreadPool& pool) const {
    return make_placed_runtime(program, spread(program), options, pool);
  }

 private:
  std::vector<DevicePtr> places_;
};

}  // namespace gallop
