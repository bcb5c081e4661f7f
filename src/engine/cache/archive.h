#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "engine/cache/checkpoint.h"

// Checkpoints in files, in format 1. Numbers are little-endian, and each text or list follows its 64-bit length.
//
//   "GALLOPKV", the 32-bit format, the SHA-256 of the index as a text, the index as a text
//   then, to the end of the file, any blocks that it holds itself: a digest and the bytes, as two texts
//
// The index is a list of StoredCheckpoint, field by field. It names each block by the SHA-256 of its bytes, so a block
// is checked as it is read, and stored once however many checkpoints share it.
namespace gallop {

struct StoredPart {
  std::string identity;
  int length = 0;
  std::string notes;
  std::vector<std::string> pages;
  std::string state;  // Empty if there is none.
};

struct StoredCheckpoint {
  int owner = 0;
  std::vector<Token> tokens;
  std::vector<StoredPart> parts;  // At least one.

  // The digest of each page and state.
  std::vector<std::string> blocks() const;
  // Below its own length, only for a state that rewinds. The part of a drafter that has read further is dropped.
  void shorten(int length);
};

struct Archive {
  std::vector<StoredCheckpoint> checkpoints;
  std::unordered_map<std::string_view, std::span<const std::byte>> blocks;  // Views of the file.
};

// Throws an Error that says what is wrong.
Archive parse_archive(std::span<const std::byte> file);
// A file's bytes up to its blocks, and those that go before each block.
std::string archive_head(std::span<const StoredCheckpoint> checkpoints);
std::string block_head(std::string_view digest, size_t bytes);

// One part of the engine's checkpoints.
struct PartKind {
  std::string identity;  // Of the weights and of how their state is laid out.
  const SnapshotMemory* memory;
};

// Returns the block's digest, and sees to its being stored.
using BlockNamer = std::function<std::string(const SharedBlock& block, size_t bytes)>;
StoredCheckpoint to_stored(const Checkpoint& checkpoint, std::span<const PartKind> kinds, const BlockNamer& name);

// The part of a drafter that it lacks is left empty. Throws an Error if it is damaged, or is of another target.
using BlockFinder = std::function<SharedBlock(const std::string& digest, const BlockPool& pool)>;
Checkpoint from_stored(const StoredCheckpoint& stored, std::span<const PartKind> kinds, const BlockFinder& find);

std::string digest_of(const SharedBlock& block, size_t bytes);
// A copy of `bytes`. Throws an Error unless they have this digest and the pool's size.
SharedBlock checked_block(std::span<const std::byte> bytes, std::string_view digest, const BlockPool& pool);
bool is_digest(std::string_view text);

}  // namespace gallop
