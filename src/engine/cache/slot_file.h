#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "engine/cache/archive.h"

// One conversation's checkpoints, shortest first, in an archive that holds all their blocks.
namespace gallop {

// Returns the file's size. It is private to the user, and replaces an older one only when whole. It throws an
// Error rather than replace a file with nothing, or one of another owner.
int64_t write_slot_file(const std::filesystem::path& path, std::span<const SharedCheckpoint> checkpoints,
                        std::span<const PartKind> kinds);

struct SlotFileLimits {
  int owner;
  int tokens;
  size_t checkpoints;                                          // The shortest and the longest ones are read.
  std::function<void(int checkpoints, int tokens)> make_room;  // Called before they are.
};

// Throws an Error that names the file and the cause.
std::vector<SharedCheckpoint> read_slot_file(const std::filesystem::path& path, std::span<const PartKind> kinds,
                                             const SlotFileLimits& limits);

}  // namespace gallop
