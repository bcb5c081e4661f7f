#pragma once

#include <string>

#include "backend/footprint.h"
#include "engine/cache/prefix_cache.h"
#include "engine/engine.h"

namespace gallop {

// The most memory that the server will use, and how it is shared out.
struct MemoryPlan {
  int context = 0;  // Over all slots.
  CacheLimits cache;
  size_t bytes = 0;
  std::string summary;
};

inline constexpr int kContextStep = 256;  // Of a context that is fitted.

// The tokens of context over all slots, if the options say.
std::optional<int> stated_context(const EngineOptions& options);

// Fits what `options` leave unset to `memory`. Throws an Error, which says what to change, if the rest cannot fit.
MemoryPlan plan_memory(const EngineOptions& options, int trained_context, const Footprint& target,
                       const Footprint& drafters, size_t memory);

}  // namespace gallop
