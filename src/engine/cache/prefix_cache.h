#pragma once

#include <cstdint>
#include <list>
#include <vector>

#include "engine/cache/checkpoint.h"

namespace gallop {

inline constexpr int kMostCheckpoints = 1024;

struct CacheLimits {
  size_t context_bytes = 0;  // Of pages. The running requests need no more, and the cache may use what they leave.
  size_t spare_bytes = 0;    // For recurrent states, and for further pages.
  int checkpoints = kMostCheckpoints;
};

// The checkpoints of all slots that are in memory, within limits.
class PrefixCache {
 public:
  // `memories` are those of a checkpoint's parts, and must outlive this.
  PrefixCache(std::vector<const SnapshotMemory*> memories, CacheLimits limits);

  bool rewinds() const { return memories_.front()->rewinds(); }

  struct Match {
    SharedCheckpoint checkpoint;
    int usable = 0;
    int common = 0;  // The most that any checkpoint has in common with the text, usable or not.
  };
  Match find(Wanted wanted) const;
  // How often `find` has run. It compares the text with every entry.
  int64_t searches() const { return searches_; }
  // Those whose whole text begins the wanted one, shortest first.
  std::vector<SharedCheckpoint> prefixes(Wanted wanted) const;

  // Evicts until further checkpoints fit, with new pages for `tokens`, and returns whether they do.
  bool make_room(int checkpoints, int tokens = 0);
  // A checkpoint that is `lasting` stays as young as the newest one that continues it.
  void add(SharedCheckpoint checkpoint, bool lasting = false);
  void forget_prefixes(Wanted wanted);
  // Checkpoints age by one request.
  void tick() { ++now_; }

 private:
  struct Entry {
    SharedCheckpoint checkpoint;
    Entry* parent = nullptr;  // The longest other entry that begins this one.
    int64_t used = 0;
    bool lasting = false;

    int gap() const { return checkpoint->length() - (parent ? parent->checkpoint->length() : 0); }
  };

  size_t page_bytes(int more_tokens) const;
  bool has_room_for(int checkpoints, int tokens) const;
  double worth(const Entry& entry, bool pages_are_short) const;
  void link(Entry& entry);
  void remove(const Entry& entry);

  std::vector<const SnapshotMemory*> memories_;
  CacheLimits limits_;
  std::list<Entry> entries_;
  size_t text_bytes_ = 0;  // Of the entries' tokens and notes.
  int64_t now_ = 0;
  mutable int64_t searches_ = 0;
};

}  // namespace gallop
