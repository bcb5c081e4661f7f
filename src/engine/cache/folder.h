#pragma once

#include <condition_variable>
#include <deque>
#include <filesystem>
#include <future>
#include <list>
#include <map>
#include <mutex>
#include <thread>

#include "base/partial_file.h"
#include "engine/cache/archive.h"

namespace gallop {

// The prefix cache on disk. Each checkpoint is an archive of its own, and each block a file that they share. A thread
// writes the blocks first and the archive last, each whole or not at all, so a crash harms nothing that was there.
class CacheFolder {
 public:
  // Reads the index of what is there. Throws an Error if the folder cannot be used, or another server is using it.
  CacheFolder(const std::filesystem::path& root, size_t most_bytes, std::vector<PartKind> kinds);

  // It is written later, if it is still in memory then.
  void offer(std::weak_ptr<const Checkpoint> checkpoint);
  // Starts to read the longest beginning of the text that it has, if that is well beyond `known` tokens; else the
  // result is not `valid`. It first calls `make_room` with that length. A damaged checkpoint is dropped, and gives
  // null.
  std::future<SharedCheckpoint> fetch(Wanted wanted, int known, const std::function<void(int)>& make_room);
  void forget_prefixes(Wanted wanted);

 private:
  struct Record {
    std::filesystem::path path;
    StoredCheckpoint stored;
    size_t bytes;
  };
  struct BlockFile {
    size_t bytes = 0;
    int users = 0;
    std::weak_ptr<std::byte> in_memory;
  };

  void read_index();
  void add_record(const std::filesystem::path& path, StoredCheckpoint stored, size_t bytes);
  bool matches(const Record& record, int owner) const;
  bool leads_to(const Record& record, Wanted text) const;
  std::optional<Record> best_record(Wanted wanted, int known);
  void touch(std::list<Record>::iterator record);
  void touch_beginning(Wanted text);
  SharedCheckpoint load(const Record& record);
  SharedBlock load_block(const std::string& digest, const BlockPool& pool);
  void write_offers(const std::stop_token& stop);
  void write(const Checkpoint& checkpoint);
  std::string name_block(const SharedBlock& block, size_t bytes);
  void remove_if(const std::function<bool(const Record&)>& doomed);
  void release(std::span<const std::string> digests);
  void evict_for(size_t bytes);

  std::filesystem::path folder_;
  size_t most_bytes_;
  std::vector<PartKind> kinds_;
  FileLock lock_;

  std::mutex mutex_;
  std::list<Record> records_;  // Least recently used first.
  std::map<std::string, BlockFile> blocks_;
  std::map<std::weak_ptr<std::byte>, std::string, std::owner_less<>> digests_;  // So that no block is hashed twice.
  size_t bytes_ = 0;
  std::deque<std::weak_ptr<const Checkpoint>> offers_;
  SharedCheckpoint writing_;  // Null again if it is forgotten meanwhile.
  std::condition_variable_any offered_;
  std::jthread writer_;  // Finishes the offers before it ends.
};

}  // namespace gallop
