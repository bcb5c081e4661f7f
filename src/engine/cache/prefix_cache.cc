#include "engine/cache/prefix_cache.h"

#include <limits>
#include <ranges>

#include "base/memory.h"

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
  ++searches_;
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
  make_room(0);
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

size_t PrefixCache::page_bytes(int more_tokens) const {
  size_t bytes = text_bytes_;
  for (const SnapshotMemory* memory : memories_) {
    bytes += memory->pages.bytes_in_use() + divide_up(more_tokens, kPageTokens) * memory->pages.block_bytes();
  }
  return bytes;
}

bool PrefixCache::has_room_for(int checkpoints, int tokens) const {
  size_t spare = std::max(page_bytes(tokens), limits_.context_bytes) - limits_.context_bytes;
  for (const SnapshotMemory* memory : memories_) {
    spare += memory->states.bytes_in_use() + checkpoints * memory->states.block_bytes();
  }
  return std::ssize(entries_) + checkpoints <= limits_.checkpoints && spare <= limits_.spare_bytes;
}

bool PrefixCache::make_room(int checkpoints, int tokens) {
  while (!has_room_for(checkpoints, tokens)) {
    const bool pages_are_short = page_bytes(tokens) > limits_.context_bytes;
    const Entry* victim = nullptr;
    double least = std::numeric_limits<double>::infinity();
    for (const Entry& entry : entries_) {
      // One that is being written to disk would stay in memory all the same.
      if (entry.checkpoint.use_count() > 1) continue;
      if (const double own = worth(entry, pages_are_short); own < least) {
        victim = &entry;
        least = own;
      }
    }
    if (victim == nullptr) return false;
    remove(*victim);
  }
  return true;
}

// The tokens that it saves for each scarce byte that it alone holds, fading with age. Evicting by this leaves
// checkpoints dense among the last turns of a conversation, and ever sparser before them.
double PrefixCache::worth(const Entry& entry, bool pages_are_short) const {
  const auto age = static_cast<double>(1 + now_ - entry.used);
  if (rewinds()) return 1 / age;
  size_t bytes = 0;
  for (const auto [part, memory] : std::views::zip(entry.checkpoint->parts, memories_)) {
    const size_t own_pages = pages_are_short ? std::ranges::count(part.pages, 1, &SharedBlock::use_count) : 0;
    bytes += memory->states.block_bytes() + own_pages * memory->pages.block_bytes();
  }
  return entry.gap() / (static_cast<double>(bytes) * age * age);
}

}  // namespace gallop
