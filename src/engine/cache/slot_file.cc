#include "engine/cache/slot_file.h"

#include <map>

#include "base/mapped_file.h"
#include "base/partial_file.h"
#include "weights/blame.h"

namespace gallop {

int64_t write_slot_file(const std::filesystem::path& path, std::span<const SharedCheckpoint> checkpoints,
                        std::span<const PartKind> kinds) {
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
                                             SlotFileLimits limits) {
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
    std::vector<SharedCheckpoint> checkpoints;
    for (const StoredCheckpoint& each : stored) {
      if (each.owner != limits.owner) fail("it was saved with another API key");
      if (std::ssize(each.tokens) > limits.tokens) {
        fail("it has {} tokens, and the context only {}", each.tokens.size(), limits.tokens);
      }
      checkpoints.push_back(std::make_shared<const Checkpoint>(from_stored(each, kinds, find)));
    }
    return checkpoints;
  });
}

}  // namespace gallop
