#include "engine/cache/prefix_cache.h"

#include <ranges>

namespace gallop {
namespace {

bool begins(const Checkpoint& checkpoint, Wanted wanted) {
  return checkpoint.owner == wanted.owner && is_prefix(checkpoint.tokens, wanted.text);
}

size_t text_bytes_of(const Checkpoint& checkpoint) {
  size_t bytes = std::span(checkpoint.tokens).size_bytes();
  for (const Snapshot& part : checkpoint.parts) bytes += part.notes.size() + std::span(part.pages).size_bytes();
  return bytes;
}

}  // namespace

PrefixCache::PrefixCache(std::vector<const SnapshotMemory*> memories, CacheLimits limits)
    : memories_(std::move(memories)), limits_(limits) {}

PrefixCache::Match PrefixCache::find(Wanted wanted) const {
  Match best;
  for (const Entry& entry : entries_) {
    if (entry.checkpoint->owner != wanted.owner) continue;
    const int common = common_prefix(entry.checkpoint->tokens, wanted.text);
    best.common = std::max(best.common, common);
    if (common <= best.usable || (!rewinds() && common < entry.checkpoint->length())) continue;
    best.checkpoint = entry.checkpoint;
    best.usable = common;
  }
  return best;
}

std::vector<SharedCheckpoint> PrefixCache::prefixes(Wanted wanted) const {
  std::vector<SharedCheckpoint> found;
  for (const Entry& entry : entries_) {
    if (begins(*entry.checkpoint, wanted)) found.push_back(entry.checkpoint);
  }
  std::ranges::sort(found, {}, &Checkpoint::length);
  return found;
}

bool PrefixCache::make_room() { return evict_for(1); }

void PrefixCache::add(SharedCheckpoint checkpoint, bool lasting) {
  text_bytes_ += text_bytes_of(*checkpoint);
  Entry& added = entries_.emplace_back(std::move(checkpoint), nullptr, now_, lasting);
  link(added);
  // What it begins with is of no further use if it can be wound back, or is the same text.
  while (added.parent && (rewinds() || added.gap() == 0)) {
    added.lasting = added.lasting || added.parent->lasting;
    remove(*added.parent);
  }
  if (added.parent && std::ranges::count(entries_, added.parent, &Entry::parent) > 1) added.parent->used = now_;
  for (Entry* above = added.parent; above != nullptr; above = above->parent) {
    if (above->lasting) above->used = now_;
  }
  trim();
}

void PrefixCache::link(Entry& entry) {
  const Checkpoint& own = *entry.checkpoint;
  for (Entry& other : entries_) {
    if (&other == &entry) continue;
    if (begins(*other.checkpoint, {own.owner, own.tokens})) {
      if (own.length() - other.checkpoint->length() < entry.gap()) entry.parent = &other;
    } else if (begins(own, {other.checkpoint->owner, other.checkpoint->tokens})) {
      if (other.checkpoint->length() - own.length() <= other.gap()) other.parent = &entry;
    }
  }
}

void PrefixCache::remove(const Entry& entry) {
  for (Entry& other : entries_) {
    if (other.parent == &entry) other.parent = entry.parent;
  }
  text_bytes_ -= text_bytes_of(*entry.checkpoint);
  entries_.remove_if([&](const Entry& each) { return &each == &entry; });
}

void PrefixCache::forget_prefixes(Wanted wanted) {
  for (auto next = entries_.begin(); next != entries_.end();) {
    if (const Entry& entry = *next++; begins(*entry.checkpoint, wanted)) remove(entry);
  }
}

bool PrefixCache::has_room_for(int checkpoints) const {
  size_t pages = text_bytes_;
  size_t states = 0;
  for (const SnapshotMemory* memory : memories_) {
    pages += memory->pages.bytes_in_use();
    states += memory->states.bytes_in_use() + checkpoints * memory->states.block_bytes();
  }
  return std::ssize(entries_) + checkpoints <= limits_.checkpoints &&
         states + std::max(pages, limits_.context_bytes) <= limits_.context_bytes + limits_.spare_bytes;
}

bool PrefixCache::evict_for(int checkpoints) {
  while (!has_room_for(checkpoints)) {
    const Entry* victim = nullptr;
    double least = 0;
    for (const Entry& entry : entries_) {
      // One that is being written to disk would stay in memory all the same.
      if (entry.checkpoint.use_count() > 1) continue;
      if (const double own = worth(entry); victim == nullptr || own < least)
        std::tie(victim, least) = std::pair(&entry, own);
    }
    if (victim == nullptr) return false;
    remove(*victim);
  }
  return true;
}

// The tokens that it saves for each byte that it alone holds, fading with age. Evicting by this leaves checkpoints
// dense among the last turns of a conversation, and ever sparser before them.
double PrefixCache::worth(const Entry& entry) const {
  const auto age = static_cast<double>(1 + now_ - entry.used);
  if (rewinds()) return 1 / age;
  size_t bytes = 0;
  for (const auto [part, memory] : std::views::zip(entry.checkpoint->parts, memories_)) {
    bytes += memory->states.block_bytes() +
             memory->pages.block_bytes() * std::ranges::count(part.pages, 1, &SharedBlock::use_count);
  }
  return entry.gap() / (static_cast<double>(bytes) * age * age);
}

}  // namespace gallop
