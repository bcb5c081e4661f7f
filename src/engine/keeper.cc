#include "engine/keeper.h"

#include "base/log.h"
#include "engine/cache/marks.h"

namespace gallop {

Keeper::Keeper(Decoder& decoder, CacheLimits limits, int spacing, std::unique_ptr<CacheFolder> folder)
    : decoder_(decoder), spacing_(spacing), cache_(decoder.memories(), limits), folder_(std::move(folder)) {}

bool Keeper::should_wait(const Job& job, std::span<Slot* const> running) {
  const Wanted wanted = job.reusable();
  int worthwhile = cache_.find(wanted).usable + 2 * kLeastCheckpointGap;
  for (Slot* slot : running) {
    if (slot->owner != wanted.owner || !slot->job->uses_cache()) continue;
    const int shared = common_prefix(slot->job->context(), wanted.text);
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

void Keeper::resume(Slot& slot) {
  const Job& job = *slot.job;
  const Wanted wanted = job.reusable();
  cache_.tick();
  const int own = cache_.rewinds() || slot.observed == std::ssize(slot.cached) ? slot.observed : 0;
  PrefixCache::Match match = cache_.find(wanted);
  const int known = std::max(own, match.usable);
  const auto make_room_for = [&](int tokens) { cache_.make_room(1, tokens - known); };
  if (SharedCheckpoint stored = folder_ ? folder_->load(wanted, known, make_room_for) : nullptr) {
    cache_.add(stored);
    match.usable = stored->length();
    match.checkpoint = std::move(stored);
  }
  if (match.usable > own) {
    decoder_.restore(slot, *match.checkpoint, match.usable);
  } else {
    decoder_.truncate(slot, own);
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
  if (!cache_.rewinds() &&
      cache_.find({slot.owner, slot.cached}).usable + kLeastCheckpointGap / 2 > std::ssize(slot.cached))
    return;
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
