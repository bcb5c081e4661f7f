#include "engine/cache/folder.h"

#include <ranges>

#include "base/error.h"
#include "base/log.h"
#include "base/mapped_file.h"
#include "base/text.h"
#include "engine/cache/marks.h"
#include "engine/cache/prefix_cache.h"
#include "weights/digest.h"

namespace gallop {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kRecordSuffix = ".checkpoint";

// Each format has a folder of its own, so that no version clears away what it cannot read.
fs::path private_subfolder(const fs::path& root) {
  const fs::path folder = root / "v1";
  make_folders(folder);
  std::error_code problem;
  fs::permissions(folder, fs::perms::owner_all, problem);
  if (problem) fail("cannot make {} private: {}", folder.string(), problem.message());
  return folder;
}

void write_private(const fs::path& path, const auto& bytes) {
  PartialFile file(path, PartialFile::Mode::kPrivate);
  file.append(bytes);
  file.commit();
}

void remove_file(const fs::path& path) {
  std::error_code ignored;
  fs::remove(path, ignored);
}

}  // namespace

CacheFolder::CacheFolder(const fs::path& root, size_t most_bytes, std::vector<PartKind> kinds)
    : folder_(private_subfolder(root)),
      most_bytes_(most_bytes),
      kinds_(std::move(kinds)),
      lock_(folder_ / "lock", FileLock::IfHeld::kFail) {
  read_index();
  evict_for(0);
  const auto foreign =
      std::ranges::count_if(records_, [&](const Record& each) { return !matches(each, each.stored.owner); });
  log::info("cache folder {}: {} checkpoints, {} of at most {}", root.string(), records_.size() - foreign,
            format_bytes(bytes_), format_bytes(most_bytes_));
  if (foreign > 0) log::info("skipping {} checkpoints of another model, cache type or processor", foreign);
  writer_ = std::jthread([this](const std::stop_token& stop) { write_offers(stop); });
}

void CacheFolder::read_index() {
  std::multimap<fs::file_time_type, fs::path> by_age;
  for (const fs::directory_entry& file : fs::directory_iterator(folder_)) {
    const std::string name = file.path().filename().string();
    if (!file.is_regular_file() || !is_digest(name.substr(0, name.find('.')))) continue;
    if (name.ends_with(kRecordSuffix)) {
      by_age.emplace(file.last_write_time(), file.path());
    } else if (is_digest(name)) {
      bytes_ += blocks_[name].bytes = file.file_size();
    } else {
      remove_file(file.path());  // Its writer was killed.
    }
  }
  for (const fs::path& path : std::views::values(by_age)) {
    try {
      const MappedFile file(path);
      std::vector stored = parse_archive(file.bytes()).checkpoints;
      const auto is_there = [&](const std::string& digest) { return blocks_.contains(digest); };
      if (stored.size() != 1 || !std::ranges::all_of(stored.front().blocks(), is_there)) fail("it is not complete");
      for (const std::string& digest : stored.front().blocks()) ++blocks_[digest].users;
      add_record(path, std::move(stored.front()), file.bytes().size());
    } catch (const Error& error) {
      log::warning("dropping {} from the cache: {}", path.string(), error.what());
      remove_file(path);
    }
  }
  std::vector<std::string> orphans;
  for (auto& [digest, block] : blocks_) {
    if (block.users == 0) orphans.push_back(digest);
    block.users = std::max(block.users, 1);
  }
  release(orphans);
}

void CacheFolder::add_record(const fs::path& path, StoredCheckpoint stored, size_t bytes) {
  records_.push_back({path, std::move(stored), bytes});
  bytes_ += bytes;
}

bool CacheFolder::matches(const Record& record, int owner) const {
  return record.stored.owner == owner && record.stored.parts.front().identity == kinds_.front().identity;
}

bool CacheFolder::leads_to(const Record& record, Wanted text) const {
  return matches(record, text.owner) && is_prefix(record.stored.tokens, text.text);
}

std::future<SharedCheckpoint> CacheFolder::fetch(Wanted wanted, int known, const std::function<void(int)>& make_room) {
  std::optional<Record> record = best_record(wanted, known);
  if (!record) return {};
  make_room(static_cast<int>(record->stored.tokens.size()));
  return std::async(std::launch::async, &CacheFolder::load, this, *std::move(record));
}

SharedCheckpoint CacheFolder::load(const Record& record) try {
  return std::make_shared<const Checkpoint>(
      from_stored(record.stored, kinds_, std::bind_front(&CacheFolder::load_block, this)));
} catch (const std::exception& error) {
  log::warning("dropping {} from the cache: {}", record.path.string(), error.what());
  const std::lock_guard lock(mutex_);
  remove_if([&](const Record& each) { return each.path == record.path; });
  return nullptr;
}

std::optional<CacheFolder::Record> CacheFolder::best_record(Wanted wanted, int known) {
  const std::lock_guard lock(mutex_);
  const auto usable = [&](const Record& record) {
    const bool rewinds = kinds_.front().memory->rewinds();
    return matches(record, wanted.owner) ? usable_prefix(record.stored.tokens, wanted.text, rewinds) : 0;
  };
  const auto best = std::ranges::max_element(records_, {}, usable);
  const int length = best == records_.end() ? 0 : usable(*best);
  if (length == 0) return std::nullopt;
  touch(best);  // Even if memory serves this request.
  // Reading a long text for the sake of its last few tokens would be slower than computing them.
  constexpr int kReadsForOneComputed = 64;
  if (length - known < std::max(kLeastCheckpointGap, length / kReadsForOneComputed)) return std::nullopt;
  Record record = *best;
  record.stored.shorten(length);
  return record;
}

void CacheFolder::touch(std::list<Record>::iterator record) {
  records_.splice(records_.end(), records_, record);
  std::error_code ignored;
  fs::last_write_time(record->path, fs::file_time_type::clock::now(), ignored);
}

// That is the system's turn, which is never read while the server runs, and is the first thing wanted after a restart.
void CacheFolder::touch_beginning(Wanted text) {
  const auto length = [&](const Record& each) {
    return leads_to(each, text) ? each.stored.tokens.size() : text.text.size();
  };
  const auto shortest = std::ranges::min_element(records_, {}, length);
  if (shortest != records_.end() && length(*shortest) < text.text.size()) touch(shortest);
}

SharedBlock CacheFolder::load_block(const std::string& digest, const BlockPool& pool) {
  std::unique_lock lock(mutex_);
  const auto file = blocks_.find(digest);
  if (file == blocks_.end()) fail("the block {:.12} is gone", digest);
  if (SharedBlock block = file->second.in_memory.lock(); block && file->second.bytes == pool.block_bytes())
    return block;
  lock.unlock();  // The engine's thread takes it too.
  try {
    SharedBlock block = checked_block(MappedFile(folder_ / digest).bytes(), digest, pool);
    lock.lock();
    if (blocks_.contains(digest)) blocks_[digest].in_memory = block;
    digests_[block] = digest;
    return block;
  } catch (const Error&) {
    lock.lock();
    // All its users go, so that it is written anew when it is next computed.
    remove_if([&](const Record& each) { return std::ranges::contains(each.stored.blocks(), digest); });
    throw;
  }
}

void CacheFolder::forget_prefixes(Wanted wanted) {
  const std::lock_guard lock(mutex_);
  if (writing_ && writing_->owner == wanted.owner && is_prefix(writing_->tokens, wanted.text)) writing_ = nullptr;
  remove_if([&](const Record& each) { return leads_to(each, wanted); });
}

void CacheFolder::offer(std::weak_ptr<const Checkpoint> checkpoint) {
  const std::lock_guard lock(mutex_);
  std::erase_if(offers_, [](const auto& each) { return each.expired(); });
  offers_.push_back(std::move(checkpoint));
  offered_.notify_one();
}

void CacheFolder::write_offers(const std::stop_token& stop) {
  for (bool warned = false;;) {
    std::unique_lock lock(mutex_);
    writing_ = nullptr;
    if (!offered_.wait(lock, stop, [&] { return !offers_.empty(); })) return;
    const SharedCheckpoint checkpoint = writing_ = offers_.front().lock();
    offers_.pop_front();
    std::erase_if(digests_, [](const auto& each) { return each.first.expired(); });
    lock.unlock();
    try {
      if (checkpoint) write(*checkpoint);
    } catch (const std::exception& error) {
      if (!std::exchange(warned, true)) log::warning("the cache folder is missing a checkpoint: {}", error.what());
    }
  }
}

void CacheFolder::write(const Checkpoint& checkpoint) {
  std::map<std::string, std::pair<SharedBlock, size_t>> contents;
  size_t own_bytes = 0;
  StoredCheckpoint stored = to_stored(checkpoint, kinds_, [&](const SharedBlock& block, size_t bytes) {
    own_bytes += bytes;
    return contents.try_emplace(name_block(block, bytes), block, bytes).first->first;
  });
  const std::string head = archive_head({&stored, 1});
  if (own_bytes + head.size() > most_bytes_) fail("it takes {}, which is more than the limit", format_bytes(own_bytes));
  const fs::path path = folder_ / (sha256(head) + std::string(kRecordSuffix));
  const std::vector digests = stored.blocks();

  std::unique_lock lock(mutex_);
  if (std::ranges::contains(records_, path, &Record::path)) return;
  std::erase_if(contents, [&](const auto& each) { return blocks_.contains(each.first); });
  for (const auto& [digest, content] : contents) {
    blocks_[digest] = {.bytes = content.second, .in_memory = content.first};
    bytes_ += content.second;
  }
  for (const std::string& digest : digests) ++blocks_[digest].users;
  touch_beginning({checkpoint.owner, checkpoint.tokens});
  evict_for(head.size());
  lock.unlock();
  try {
    for (const auto& [digest, content] : contents)
      write_private(folder_ / digest, std::span(content.first.get(), content.second));
    write_private(path, head);
  } catch (const Error&) {
    lock.lock();
    release(digests);
    throw;
  }
  lock.lock();
  if (!writing_) {
    remove_file(path);
    return release(digests);
  }
  remove_if([&](const Record& each) {
    const bool is_superseded = kinds_.front().memory->rewinds() || each.stored.tokens.size() == stored.tokens.size();
    return is_superseded && leads_to(each, {stored.owner, stored.tokens});
  });
  add_record(path, std::move(stored), head.size());
}

std::string CacheFolder::name_block(const SharedBlock& block, size_t bytes) {
  std::unique_lock lock(mutex_);
  if (const auto known = digests_.find(block); known != digests_.end()) return known->second;
  lock.unlock();
  const std::string digest = digest_of(block, bytes);
  lock.lock();
  return digests_[block] = digest;
}

void CacheFolder::remove_if(const std::function<bool(const Record&)>& doomed) {
  records_.remove_if([&](const Record& record) {
    if (!doomed(record)) return false;
    remove_file(record.path);
    bytes_ -= record.bytes;
    release(record.stored.blocks());
    return true;
  });
}

void CacheFolder::release(std::span<const std::string> digests) {
  for (const std::string& digest : digests) {
    if (--blocks_[digest].users > 0) continue;
    remove_file(folder_ / digest);
    bytes_ -= blocks_.extract(digest).mapped().bytes;
  }
}

void CacheFolder::evict_for(size_t bytes) {
  while (!records_.empty() && (bytes_ + bytes > most_bytes_ || records_.size() >= kMostCheckpoints)) {
    remove_if([oldest = &records_.front()](const Record& each) { return &each == oldest; });
  }
}

}  // namespace gallop
