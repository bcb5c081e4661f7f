#pragma once

#include <string>
#include <vector>

#include "base/block_pool.h"

namespace gallop {

inline constexpr int kPageTokens = 64;

// A sequence at one length, in the host's memory. Its blocks never change, so snapshots and sequences share them.
struct Snapshot {
  int length = 0;
  std::vector<SharedBlock> pages;  // Keys and values, for kPageTokens each.
  SharedBlock state;               // Of the recurrent layers, if there are any.
  std::string notes;               // Whatever else its maker needs.
};

// Where the blocks of one network's snapshots come from.
struct SnapshotMemory {
  std::string layout;  // Blocks can pass between two runtimes of a network only if this is the same.
  BlockPool pages;
  BlockPool states;

  // Whether a snapshot also serves for any shorter length.
  bool rewinds() const { return states.block_bytes() == 0; }
};

// Something whose sequences can be put aside and taken up again, each in the place of any other.
class Resumable {
 public:
  virtual ~Resumable() = default;

  virtual const SnapshotMemory& memory() const = 0;
  virtual Snapshot save(int sequence) = 0;
  virtual void restore(int sequence, const Snapshot& snapshot) = 0;
};

}  // namespace gallop
