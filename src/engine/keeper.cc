#include "engine/keeper.h"

#include "base/log.h"
#include "engine/cache/marks.h"

namespace gallop {

Keeper::Keeper(Decoder& decoder, CacheLimits limits, int spacing, std::unique_ptr<CacheFolder> folder)
    : decoder_(decoder), spacing_(spacing), cache_(decoder.memories(), limits), folder_(std::move(folder)) {}

bool Keeper::should_wait(const Job& job, std::span<Slot* const> running) {
  const Wanted wanted = job.reusable();
  constexpr int kLeastGain = 2 * kLeastCheckpointGap;
  int worthwhile = 0;
  for (Slot* slot : running) {
    if (slot->owner != wanted.owner || !slot->job->uses_cache()) continue;
    const int shared = common_prefix(slot->job->context(), wanted.text);
    if (shared < kLeastGain) continue;
    if (worthwhile == 0) worthwhile = cache_.find(wanted).usable + kLeastGain;
    if (shared >= worthwhile && shared > std::ssize(slot->cached) && !slot->is_replying()) {
      slot->marks.insert(shared);
      return true;
    }
    if (const int usable = usable_prefix(slot->cached, wanted.text, cache_.rewinds()); usable >= worthwhile) {
      save(*slot);
      worthwhile = usable + 1;
    }
  }
  return false;
}

int Keeper::own_prefix(const Slot& slot, Wanted wanted) const {
  return slot.owner == wanted.owner ? usable_prefix(slot.cached, wanted.text, cache_.rewinds()) : 0;
}

// What arrives may be damaged, or meant for a job that has left, so it asks again until the folder has nothing better.
bool Keeper::awaits_folder(const Job& job, const Slot& slot, bool may_block) {
  if (!folder_) return false;
  const Wanted wanted = job.reusable();
  do {
    if (fetched_.valid()) {
      if (!may_block && fetched_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return true;
      // While it is held here, the cache cannot evict it.
      if (const SharedCheckpoint stored = fetched_.get()) cache_.add(stored);
    }
    const int known = std::max(own_prefix(slot, wanted), cache_.find(wanted).usable);
    fetched_ = folder_->fetch(wanted, known, [&](int tokens) { cache_.make_room(1, tokens - known); });
  } while (fetched_.valid());
  return false;
}

void Keeper::resume(Slot& slot) {
  const Job& job = *slot.job;
  cache_.tick();
  const int own = cache_.rewinds() || slot.observed == std::ssize(slot.cached) ? slot.observed : 0;
  const PrefixCache::Match match = cache_.find(job.reusable());
  if (match.usable > own) {
    decoder_.restore(slot, *match.checkpoint, match.usable);
  } else {
    decoder_.truncate(slot, own);
  }
  if (const int held = static_cast<int>(slot.cached.size()), safe = slot.job->images().safe_prefix(held); safe < held) {
    decoder_.truncate(slot, safe);
  }

  const int resumed = static_cast<int>(slot.cached.size());
  const int parted = std::max({resumed, match.common, slot.observed});
  if (parted >= kLeastCheckpointGap) {
    log::info("slot {}: the prompt of {} tokens parts from the cache after {}, and is read from {}", slot.sequence,
              job.context().size(), parted, resumed);
  }
  slot.marks.clear();
  if (cache_.rewinds() || !job.uses_cache()) return;
  slot.marks.insert_range(
      checkpoint_marks({static_cast<int>(job.context().size()), job.message_starts(), resumed, parted}, spacing_));
}

void Keeper::note_step(Slot& slot) {
  const int read = static_cast<int>(slot.cached.size());
  // The first message is the system's, with which the next conversation will begin too.
  if (slot.marks.erase(read) > 0)
    save(slot, !slot.job->message_starts().empty() && slot.job->message_starts().front() == read);
  cache_.make_room(0);
}

void Keeper::keep(Slot& slot) {
  if (!slot.job->uses_cache() || std::ssize(slot.cached) < kLeastCheckpointGap) return;
  std::vector<SharedCheckpoint> held;
  if (!cache_.rewinds()) held = cache_.prefixes({slot.owner, slot.cached});
  if (!held.empty() && held.back()->length() + kLeastCheckpointGap / 2 > std::ssize(slot.cached)) return;
  // The slot goes on holding this state, so a copy must not evict where a retry resumes, or the system's turn.
  if (held.size() > 2) held.erase(held.begin() + 1, held.end() - 1);
  save(slot);
}

void Keeper::save(Slot& slot, bool lasting) {
  if (!cache_.make_room(1)) return;
  auto checkpoint = std::make_shared<const Checkpoint>(decoder_.save(slot));
  if (checkpoint->tokens.empty()) return;
  const std::weak_ptr kept = checkpoint;
  cache_.add(std::move(checkpoint), lasting);
  if (folder_) folder_->offer(kept);
}

void Keeper::discard(Slot& slot) {
  fetched_ = {};
  cache_.forget_prefixes({slot.owner, slot.text()});
  if (folder_) folder_->forget_prefixes({slot.owner, slot.text()});
  decoder_.truncate(slot, 0);
  slot.last_text.clear();
}

std::vector<SharedCheckpoint> Keeper::lineage(Slot& slot) {
  std::vector found = cache_.prefixes({slot.owner, slot.text()});
  if (std::ssize(slot.cached) > (found.empty() ? 0 : found.back()->length())) {
    found.push_back(std::make_shared<const Checkpoint>(decoder_.save(slot)));
  }
  return found;
}

void Keeper::adopt(Slot& slot, std::span<const SharedCheckpoint> lineage) {
  cache_.tick();
  decoder_.truncate(slot, slot.observed = 0);
  slot.last_text.clear();
  if (lineage.empty()) return;
  const Checkpoint& longest = *lineage.back();
  slot.owner = longest.owner;
  slot.last_text = longest.tokens;
  decoder_.restore(slot, longest, longest.length());
  for (const SharedCheckpoint& checkpoint : lineage) cache_.add(checkpoint, checkpoint == lineage.front());
}

}  // namespace gallop
