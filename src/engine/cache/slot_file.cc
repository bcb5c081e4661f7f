#include "engine/cache/slot_file.h"

#include <map>

#include "base/mapped_file.h"
#include "base/partial_file.h"
#include "weights/blame.h"

namespace gallop {
namespace {

void check_replaceable(const std::filesystem::path& path, std::span<const SharedCheckpoint> checkpoints) {
  std::vector<StoredCheckpoint> old;
  try {
    old = parse_archive(MappedFile(path).bytes()).checkpoints;
  } catch (const Error&) {
    return;  // There is none, or nothing in it can be restored.
  }
  if (old.empty()) return;
  if (checkpoints.empty()) fail("the slot is empty, so {} is left as it is", path.filename().string());
  if (old.front().owner != checkpoints.front()->owner)
    fail("{} was saved with another API key", path.filename().string());
}

}  // namespace

int64_t write_slot_file(const std::filesystem::path& path, std::span<const SharedCheckpoint> checkpoints,
                        std::span<const PartKind> kinds) {
  check_replaceable(path, checkpoints);
  std::map<const std::byte*, std::string> digests;
  std::map<std::string, std::span<const std::byte>> blocks;
  const auto name = [&](const SharedBlock& block, size_t bytes) {
    std::string& digest = digests[block.get()];
    if (digest.empty()) blocks[digest = digest_of(block, bytes)] = {block.get(), bytes};
    return digest;
  };
  std::vector<StoredCheckpoint> stored;
  for (const SharedCheckpoint& checkpoint : checkpoints) stored.push_back(to_stored(*checkpoint, kinds, name));

  PartialFile file(path, PartialFile::Mode::kPrivate);
  file.append(archive_head(stored));
  for (const auto& [digest, bytes] : blocks) {
    file.append(block_head(digest, bytes.size()));
    file.append(bytes);
  }
  file.commit();
  return static_cast<int64_t>(file.size());
}

std::vector<SharedCheckpoint> read_slot_file(const std::filesystem::path& path, std::span<const PartKind> kinds,
                                             const SlotFileLimits& limits) {
  const MappedFile file(path);
  return blaming(path, [&] {
    auto [stored, blocks] = parse_archive(file.bytes());
    if (stored.size() > limits.checkpoints) {
      const int first = limits.checkpoints > 1 ? 1 : 0;
      stored.erase(stored.begin() + first, stored.end() - limits.checkpoints + first);
    }
    std::map<std::pair<std::string, const BlockPool*>, SharedBlock> loaded;
    const auto find = [&](const std::string& digest, const BlockPool& pool) {
      SharedBlock& block = loaded[{digest, &pool}];
      if (block) return block;
      if (!blocks.contains(digest)) fail("it is truncated");
      block = checked_block(blocks[digest], digest, pool);
      MappedFile::release(blocks[digest]);
      return block;
    };
    int longest = 0;
    for (const StoredCheckpoint& each : stored) {
      if (each.owner != limits.owner) fail("it was saved with another API key");
      longest = std::max(longest, static_cast<int>(each.tokens.size()));
    }
    if (longest > limits.tokens) fail("it has {} tokens, and the context only {}", longest, limits.tokens);
    limits.make_room(static_cast<int>(stored.size()), longest);
    std::vector<SharedCheckpoint> checkpoints;
    checkpoints.reserve(stored.size());
    for (const StoredCheckpoint& each : stored) {
      checkpoints.push_back(std::make_shared<const Checkpoint>(from_stored(each, kinds, find)));
    }
    return checkpoints;
  });
}

}  // namespace gallop
