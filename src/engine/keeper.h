#pragma once

#include <future>
#include <memory>
#include <span>
#include <vector>

#include "engine/cache/folder.h"
#include "engine/cache/prefix_cache.h"
#include "engine/decoder.h"

namespace gallop {

// Moves state between the slots and the cache, so that no text is read twice.
class Keeper {
 public:
  // `folder` may be null. See checkpoint_marks for `spacing`.
  Keeper(Decoder& decoder, CacheLimits limits, int spacing, std::unique_ptr<CacheFolder> folder = nullptr);

  // Whether `job` should wait for a running one that is about to read the same text. That one then makes a checkpoint
  // where they part.
  bool should_wait(const Job& job, std::span<Slot* const> running);
  // Whether `job`, which is to have `slot`, must wait while its beginning is read from the folder. With `may_block` the
  // call itself waits.
  bool awaits_folder(const Job& job, const Slot& slot, bool may_block);
  // Gives a slot as much of its new job's context as anything holds. `slot.observed` tokens of its own are the same.
  void resume(Slot& slot);
  // After a pass: makes a checkpoint if one is due.
  void note_step(Slot& slot);
  // The slot's job is about to leave it.
  void keep(Slot& slot);
  // Forgets the slot's text, and every checkpoint on the way to it.
  void discard(Slot& slot);

  // The checkpoints on the way to an idle slot's text, shortest first.
  std::vector<SharedCheckpoint> lineage(Slot& slot);
  void make_room(int checkpoints, int tokens) { cache_.make_room(checkpoints, tokens); }
  void adopt(Slot& slot, std::span<const SharedCheckpoint> lineage);

  int64_t searches() const { return cache_.searches(); }

 private:
  int own_prefix(const Slot& slot, Wanted wanted) const;
  void save(Slot& slot, bool lasting = false);

  Decoder& decoder_;
  int spacing_;
  PrefixCache cache_;
  std::unique_ptr<CacheFolder> folder_;    // After the cache, whose checkpoints it writes as it ends.
  std::future<SharedCheckpoint> fetched_;  // After the folder, as it waits for the folder's reading to end.
};

}  // namespace gallop
