#pragma once

#include <deque>
#include <map>

#include "backend/ggml/lowering.h"
#include "backend/placement.h"

namespace gallop::ggml {

// For the ops that `placement` gives to devices.
Layout make_layout(const Program& program, const Placement& placement, const RuntimeOptions& options);

// The widest passes, at a full context: one of a prompt, and one of drafts. Between them they reach every op.
std::vector<Pass> trial_passes(const Program& program, const Layout& layout);

// What a runtime keeps on one device.
class Share {
 public:
  // `layout` must outlive this.
  Share(DevicePtr place, const Layout& layout, std::span<const Op> ops);

  // Gives a value a port, in which it enters or leaves a stage. A port serves one value after another.
  void add_port(Value value, size_t first_stage, size_t last_stage);
  TensorFloats& port(Value value) const { return *port_of_.at(value.id); }
  void clear_ports() const;

  const DevicePtr device;
  Weights weights;
  TensorStore store;
  const Inputs inputs;
  Arena arena;

 private:
  struct Port {
    TensorFloats floats;
    size_t last_stage;
  };

  std::deque<Port> ports_;
  std::map<int, TensorFloats*> port_of_;
};

}  // namespace gallop::ggml
