// A file of the prefix cache.
#include "engine/cache/archive.h"

#include "targets.h"
#include "weights/byte_writer.h"
#include "weights/digest.h"

namespace gallop::fuzz {
namespace {

// The magic and the format.
constexpr size_t kArchiveStartSize = 12;

// A digest guards the index, so an input that is not a whole file is taken for an index, and gets the right one.
void run_archive(std::string_view input) {
  ByteWriter file{archive_head({}).substr(0, kArchiveStartSize)};
  if (!input.starts_with(file.bytes.front())) {
    file.list(sha256(input));
    file.list(input);
    input = file.bytes;
  }
  const Archive archive = parse_archive(std::as_bytes(std::span(input)));
  for (const StoredCheckpoint& checkpoint : archive.checkpoints) checkpoint.blocks();
  for (const auto& [digest, bytes] : archive.blocks) touch(bytes);
}

std::vector<std::string> archive_seeds() {
  const std::string digest = sha256("page");
  const StoredCheckpoint checkpoint{.tokens = {1, 2, 3},
                                    .parts = {{"target", 3, "notes", {digest}, digest}, {"drafter"}}};
  const std::string head = archive_head({&checkpoint, 1});
  const size_t index = kArchiveStartSize + 2 * sizeof(uint64_t) + digest.size();
  return {head.substr(index), head + block_head(digest, 4) + "page"};
}

}  // namespace

const Target kArchive = {"archive", run_archive, archive_seeds};

}  // namespace gallop::fuzz
