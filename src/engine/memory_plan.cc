#include "engine/memory_plan.h"

#include <algorithm>
#include <limits>

#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"

namespace gallop {
namespace {

constexpr size_t kMiB = 1 << 20;
constexpr size_t kProgramBytes = 128 * kMiB;  // With the tokenizer, the connections and the drafters' tables.
constexpr size_t kDefaultCacheBytes = 8192 * kMiB;
constexpr int kDefaultCheckpoints = 32;  // For each slot, when the cache has no memory of its own.

size_t minus(size_t a, size_t b) { return a - std::min(a, b); }

// Weights that do not fit stay in their file, and take only memory that nothing else wants.
size_t resident_weights(const Footprint& network, size_t memory) {
  if (network.weights + network.experts <= room_for_weights(memory)) return network.weights + network.experts;
  return network.weights <= room_for_weights(memory) ? network.weights : 0;
}

// What the cache may have beyond the context's pages.
struct CacheWish {
  size_t least, most;
};

CacheWish cache_wish(const EngineOptions& options, size_t state) {
  const auto [ram_mib, checkpoints] = std::pair(options.cache.ram_mib, options.cache.checkpoints);
  const size_t allowed = state * checkpoints.value_or(kDefaultCheckpoints) * options.slots;
  const size_t least = std::min(allowed, state * std::max(4, 2 * options.slots));
  if (!ram_mib) return {least, std::max(least, kDefaultCacheBytes)};
  if (*ram_mib < 0) return {least, std::numeric_limits<size_t>::max()};
  if (*ram_mib == 0) return {least, checkpoints ? allowed : std::max(least, std::min(allowed, kDefaultCacheBytes))};
  const size_t asked = std::max<size_t>(least, *ram_mib * kMiB);
  return {asked, asked};
}

int choose_context(const EngineOptions& options, int trained, size_t room, size_t token_bytes) {
  if (const std::optional stated = stated_context(options)) return *stated;
  if (!options.fit.enabled || token_bytes * trained <= room) return trained;
  const int fitted = static_cast<int>(room / token_bytes / kContextStep * kContextStep);
  return std::min(trained, std::max(fitted, options.fit.least_context));
}

}  // namespace

std::optional<int> stated_context(const EngineOptions& options) {
  if (options.context_size > 0) return options.context_size;
  if (options.slot_context == 0) return std::nullopt;
  return std::min<int64_t>(int64_t{options.slot_context} * options.slots, std::numeric_limits<int>::max() / 2);
}

MemoryPlan plan_memory(const EngineOptions& options, int trained_context, const Footprint& target,
                       const Footprint& drafters, size_t memory, size_t images) {
  Footprint all = target;
  all += drafters;
  const size_t weights = resident_weights(target, memory);
  const size_t drafter_weights = drafters.weights + drafters.experts;
  const size_t buffers = all.buffers + kProgramBytes + options.slots * (all.state + all.tape);
  // Each sequence may have a page that is partly full, a copy of it, and one for drafts.
  const size_t slack = all.token * 3 * kPageTokens * options.slots;
  const size_t margin = std::min<size_t>(options.fit.margins_mib.front() * kMiB, memory / 8);
  const size_t free = minus(memory, margin + weights + drafter_weights + images + buffers + slack);

  const CacheWish wish = cache_wish(options, all.state);
  const size_t cache_share = std::clamp(free / 4, wish.least, wish.most);
  MemoryPlan plan{choose_context(options, trained_context, minus(free, cache_share), all.token)};
  plan.cache = {all.token * plan.context + slack,
                std::clamp(minus(free, all.token * plan.context), wish.least, wish.most)};
  if (all.state > 0 && options.cache.checkpoints) {
    plan.cache.checkpoints = std::min<int64_t>(kMostCheckpoints, int64_t{*options.cache.checkpoints} * options.slots);
  }
  plan.bytes = weights + drafter_weights + images + buffers + plan.cache.context_bytes + plan.cache.spare_bytes;
  plan.devices.push_back({"host",
                          memory,
                          {{"weights", weights},
                           {"drafters", drafter_weights},
                           {"images", images},
                           {"slots and buffers", buffers},
                           {"context", plan.cache.context_bytes},
                           {"prompt cache", plan.cache.spare_bytes}}});

  const std::string checkpoints =
      all.state == 0 ? ""
                     : std::format(" ({} checkpoints of {})",
                                   std::min<size_t>(plan.cache.checkpoints, plan.cache.spare_bytes / all.state),
                                   format_bytes(all.state));
  plan.summary = std::format(
      "up to {} of {}: weights {}, drafters {}, slots and buffers {}, context of {} tokens {}, prompt cache {}{}",
      format_bytes(plan.bytes), format_bytes(memory), format_bytes(weights), format_bytes(drafter_weights),
      format_bytes(buffers), plan.context, format_bytes(plan.cache.context_bytes), format_bytes(plan.cache.spare_bytes),
      checkpoints);
  if (images > 0) plan.summary += std::format(", images {}", format_bytes(images));
  if (plan.bytes <= memory) return plan;
  if (options.fit.enabled) {
    fail(
        "this needs more memory than there is, {}. Lower -c, -np or --cache-ram, quantise the cache "
        "with -ctk q8_0 -ctv q8_0, or take the risk with --fit off",
        plan.summary);
  }
  log::warning("with --fit off, the server may run out of memory as its context and cache fill");
  return plan;
}

}  // namespace gallop
