#pragma once

#include <string>

#include "backend/footprint.h"
#include "engine/cache/prefix_cache.h"
#include "engine/engine.h"

namespace gallop {

inline constexpr size_t kEmbeddingCacheBytes = 256 << 20;  // On the host, of the latest images.

// The most memory that the server will use, and how it is shared out.
struct MemoryPlan {
  int context = 0;  // Over all slots.
  CacheLimits cache;
  size_t bytes = 0;
  std::string summary;
  std::vector<MemoryUse> devices;
};

inline constexpr int kContextStep = 256;  // Of a context that is fitted.

// The tokens of context over all slots, if the options say.
std::optional<int> stated_context(const EngineOptions& options);

// Fits what `options` leave unset to `memory`. Throws an Error, which says what to change, if the rest cannot fit.
// `images` is the host's share of what they may take.
MemoryPlan plan_memory(const EngineOptions& options, int trained_context, const Footprint& target,
                       const Footprint& drafters, size_t memory, size_t images = 0);

}  // namespace gallop
