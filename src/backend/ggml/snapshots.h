#pragma once

#include <string>
#include <vector>

#include "backend/ggml/state.h"

namespace gallop::ggml {

// Moves sequences between the devices and blocks on the host. A block holds the devices' part, and then that of the
// layers on the host, whose runtime works on its part in place.
class Snapshots {
 public:
  // The references must outlive this. `host_ops` tells apart the ways of sharing the layers out.
  Snapshots(State& state, Sequences& sequences, Resumable& host, const RuntimeOptions& options,
            const std::string& host_ops);

  const SnapshotMemory& memory() const { return memory_; }
  // No accepted drafts may be waiting for their replay.
  Snapshot save(int sequence);
  void restore(int sequence, const Snapshot& snapshot);
  void truncate(int sequence, int length);

 private:
  Snapshot host_part(const Snapshot& whole) const;

  State& state_;
  Sequences& sequences_;
  Resumable& host_;
  SnapshotMemory memory_;
  // For each sequence, the host's copies of its leading full pages. These need not cross to or from a device again.
  std::vector<std::vector<SharedBlock>> mirrors_;
};

}  // namespace gallop::ggml
