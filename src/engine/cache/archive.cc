#include "engine/cache/archive.h"

#include <ranges>

#include "base/error.h"
#include "base/memory.h"
#include "weights/byte_writer.h"
#include "weights/digest.h"

namespace gallop {
namespace {

constexpr std::string_view kArchiveMagic = "GALLOPKV";
constexpr uint32_t kArchiveFormat = 1;
constexpr size_t kDigestLength = 64;

// Digests become file names, so nothing else may pass for one.
std::string read_digest(ByteReader& reader, bool may_be_empty = false) {
  const std::string_view digest = reader.string();
  if (!is_digest(digest) && !(may_be_empty && digest.empty())) fail("the name of a block is damaged");
  return std::string(digest);
}

// The list grows only as its items are read, so a wrong count cannot exhaust memory.
auto read_list(ByteReader& reader, const auto& read_item) {
  std::vector<decltype(read_item(reader))> items;
  for (auto count = reader.number<uint64_t>(); count > 0; --count) items.push_back(read_item(reader));
  return items;
}

StoredPart read_part(ByteReader& reader) {
  StoredPart part{std::string(reader.string()), reader.number<int32_t>(), std::string(reader.string()),
                  read_list(reader, [](ByteReader& rest) { return read_digest(rest); }), read_digest(reader, true)};
  if (part.length < 0 || divide_up<int64_t>(part.length, kPageTokens) != std::ssize(part.pages)) {
    fail("it has {} pages for {} tokens", part.pages.size(), part.length);
  }
  return part;
}

StoredCheckpoint read_checkpoint(ByteReader& reader) {
  StoredCheckpoint stored{reader.number<int32_t>(), reader.list<Token>(), read_list(reader, read_part)};
  if (stored.tokens.empty() || stored.parts.empty() || stored.parts.front().length != std::ssize(stored.tokens)) {
    fail("its state is not that of its text");
  }
  if (std::ranges::max(stored.parts, {}, &StoredPart::length).length > std::ssize(stored.tokens)) {
    fail("a drafter's state is longer than the text");
  }
  return stored;
}

void write_checkpoint(const StoredCheckpoint& stored, ByteWriter& out) {
  out.number<int32_t>(stored.owner);
  out.list(stored.tokens);
  out.number<uint64_t>(stored.parts.size());
  for (const StoredPart& part : stored.parts) {
    out.list(part.identity);
    out.number<int32_t>(part.length);
    out.list(part.notes);
    out.number<uint64_t>(part.pages.size());
    for (const std::string& digest : part.pages) out.list(digest);
    out.list(part.state);
  }
}

}  // namespace

std::vector<std::string> StoredCheckpoint::blocks() const {
  std::vector<std::string> digests;
  for (const StoredPart& part : parts) {
    digests.append_range(part.pages);
    if (!part.state.empty()) digests.push_back(part.state);
  }
  return digests;
}

void StoredCheckpoint::shorten(int length) {
  tokens.resize(length);
  parts.front().length = length;
  parts.front().pages.resize(divide_up(length, kPageTokens));
  std::erase_if(parts, [&](const StoredPart& part) { return part.length > length; });
}

Archive parse_archive(std::span<const std::byte> file) {
  if (!as_text(file).starts_with(kArchiveMagic)) fail("it is not one of Gallop's cache files");
  ByteReader reader(file.subspan(kArchiveMagic.size()));
  if (const auto format = reader.number<uint32_t>(); format != kArchiveFormat) {
    fail("it has format {}, and this version of Gallop reads format {}", format, kArchiveFormat);
  }
  const std::string_view digest = reader.string();
  const std::string_view index = reader.string();
  if (sha256(index) != digest) fail("its index is damaged");
  ByteReader index_reader(std::as_bytes(std::span(index)));
  Archive archive{read_list(index_reader, read_checkpoint)};
  while (!reader.rest().empty()) {
    const std::string_view name = reader.string();
    archive.blocks[name] = std::as_bytes(std::span(reader.string()));
  }
  return archive;
}

std::string archive_head(std::span<const StoredCheckpoint> checkpoints) {
  ByteWriter index;
  index.number<uint64_t>(checkpoints.size());
  for (const StoredCheckpoint& stored : checkpoints) write_checkpoint(stored, index);
  ByteWriter head{std::string(kArchiveMagic)};
  head.number(kArchiveFormat);
  head.list(sha256(index.bytes));
  head.list(index.bytes);
  return std::move(head.bytes);
}

std::string block_head(std::string_view digest, size_t bytes) {
  ByteWriter head;
  head.list(digest);
  head.number<uint64_t>(bytes);
  return std::move(head.bytes);
}

StoredCheckpoint to_stored(const Checkpoint& checkpoint, std::span<const PartKind> kinds, const BlockNamer& name) {
  StoredCheckpoint stored{checkpoint.owner, checkpoint.tokens};
  for (const auto [snapshot, kind] : std::views::zip(checkpoint.parts, kinds)) {
    StoredPart& part = stored.parts.emplace_back(kind.identity, snapshot.length, snapshot.notes);
    for (const SharedBlock& page : snapshot.pages) part.pages.push_back(name(page, kind.memory->pages.block_bytes()));
    if (snapshot.state) part.state = name(snapshot.state, kind.memory->states.block_bytes());
  }
  return stored;
}

Checkpoint from_stored(const StoredCheckpoint& stored, std::span<const PartKind> kinds, const BlockFinder& find) {
  if (stored.parts.front().identity != kinds.front().identity) {
    fail("it is of another model, cache type or processor: '{}', not '{}'", stored.parts.front().identity,
         kinds.front().identity);
  }
  Checkpoint checkpoint{stored.owner, stored.tokens};
  for (const auto& [identity, memory] : kinds) {
    Snapshot& snapshot = checkpoint.parts.emplace_back();
    const auto part = std::ranges::find(stored.parts, identity, &StoredPart::identity);
    if (part == stored.parts.end()) continue;
    if (part->state.empty() != memory->rewinds()) fail("its recurrent state does not fit the model");
    snapshot = {part->length, {}, part->state.empty() ? nullptr : find(part->state, memory->states), part->notes};
    for (const std::string& digest : part->pages) snapshot.pages.push_back(find(digest, memory->pages));
  }
  return checkpoint;
}

std::string digest_of(const SharedBlock& block, size_t bytes) { return sha256(as_text({block.get(), bytes})); }

SharedBlock checked_block(std::span<const std::byte> bytes, std::string_view digest, const BlockPool& pool) {
  SharedBlock block = bytes.size() == pool.block_bytes() ? pool.copy_of(bytes.data()) : nullptr;
  if (!block || digest_of(block, bytes.size()) != digest) fail("the block {:.12} is damaged", digest);
  return block;
}

bool is_digest(std::string_view text) {
  return text.size() == kDigestLength && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace gallop
