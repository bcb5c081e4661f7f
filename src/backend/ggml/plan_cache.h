#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <span>
#include <utility>

#include "backend/ggml/device.h"

namespace gallop::ggml {

// A graph, and the memory that it works in.
struct Tenant {
  const Graph& graph;
  Arena& arena;
};

// The plans that were used last, by their shape. All are dropped when an arena that their graphs work in moves.
template <class Shape, class Plan>
class PlanCache {
 public:
  const Plan* find(const Shape& shape) {
    const auto found = entries_.find(shape);
    if (found == entries_.end()) return nullptr;
    found->second.last_use = ++uses_;
    return &found->second.plan;
  }

  // Throws what Arena::reserve does, and is then empty.
  void reserve(std::span<const Tenant> tenants) {
    auto known = std::exchange(entries_, {});
    bool moved = false;
    for (const auto& [graph, arena] : tenants) moved = arena.reserve(graph) || moved;
    if (!moved) entries_ = std::move(known);
  }

  // `tenants` are the plan's graphs, which get their places.
  const Plan& add(const Shape& shape, Plan&& plan, std::span<const Tenant> tenants) {
    reserve(tenants);
    for (const auto& [graph, arena] : tenants) arena.place(graph);
    if (entries_.size() == kMostPlans) {
      entries_.erase(std::ranges::min_element(entries_, {}, [](const auto& each) { return each.second.last_use; }));
    }
    return entries_.emplace(shape, Entry{std::move(plan), ++uses_}).first->second.plan;
  }

 private:
  static constexpr size_t kMostPlans = 96;

  struct Entry {
    Plan plan;
    int64_t last_use;
  };

  std::map<Shape, Entry> entries_;
  int64_t uses_ = 0;
};

}  // namespace gallop::ggml
