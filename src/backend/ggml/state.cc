#include "backend/ggml/state.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "backend/ggml/weights.h"
#include "base/error.h"

namespace gallop::ggml {
namespace {

using enum TensorType;

constexpr std::array kCacheTypes = {kF32, kF16, kBF16, kQ8_0, kQ5_1, kQ5_0, kQ4_1, kQ4_0, kIQ4_NL};

}  // namespace

void State::add(const Op& op, TensorStore& store) {
  if (const auto* attention = std::get_if<Attention>(&op)) {
    caches_[attention] = {add_pool(options_.key_type, attention->params, store),
                          add_pool(options_.value_type, attention->params, store)};
  } else if (const auto* net = std::get_if<DeltaNet>(&op)) {
    const int64_t heads = net->params.value_heads;
    recurrences_[net] = {
        store.add_zeros(GGML_TYPE_F32, heads * net->params.head_size * net->params.head_size, layout_.sequences),
        store.add_zeros(GGML_TYPE_F32, net->mixed.width, layout_.zero_row()),
        store.add_zeros(GGML_TYPE_F32, heads, layout_.tape_gates())};
  }
}

void State::reach(int cells) {
  clear_cells(reached_, cells - reached_);
  reached_ = std::max(reached_, cells);
}

void State::clear_cells(int first, int count) const {
  for (const auto& [op, cache] : caches_) {
    for (ggml_tensor* pool : {cache.keys, cache.values}) clear_rows(pool, first, count);
  }
}

void State::clear(int sequence) const {
  for (const auto& [op, recurrence] : recurrences_) {
    clear_rows(recurrence.matrices, sequence, 1);
    clear_rows(recurrence.tape, layout_.tape_start(sequence), layout_.history);
  }
}

std::vector<State::Extent> State::page_extents(std::span<const int> cells) const {
  std::vector<Extent> extents;
  size_t start = 0;
  for (const auto& [op, cache] : caches_) {
    for (ggml_tensor* pool : {cache.keys, cache.values}) {
      const size_t row = pool->nb[1];
      for (const auto run : cells | std::views::chunk_by([](int cell, int next) { return next == cell + 1; })) {
        extents.push_back({pool, run.front() * row, start + (run.begin() - cells.begin()) * row, run.size() * row});
      }
      start += kPageTokens * row;
    }
  }
  return extents;
}

std::vector<State::Extent> State::state_extents(int sequence) const {
  std::vector<Extent> extents;
  const auto add = [&](ggml_tensor* tensor, size_t first_row, size_t rows) {
    const size_t start = extents.empty() ? 0 : extents.back().in_block + extents.back().bytes;
    extents.push_back({tensor, first_row * tensor->nb[1], start, rows * tensor->nb[1]});
  };
  for (const auto& [op, recurrence] : recurrences_) {
    add(recurrence.matrices, sequence, 1);
    for (const size_t row : std::views::iota(layout_.tape_start(sequence)) | std::views::take(layout_.history)) {
      add(recurrence.tape, row, 1);
      add(recurrence.gates, 2 * row, 2);
    }
  }
  return extents;
}

size_t State::page_bytes() const {
  size_t bytes = 0;
  for (const auto& [op, cache] : caches_) bytes += kPageTokens * (cache.keys->nb[1] + cache.values->nb[1]);
  return bytes;
}

size_t State::state_bytes() const {
  const std::vector extents = state_extents(0);
  return extents.empty() ? 0 : extents.back().in_block + extents.back().bytes;
}

ggml_tensor* State::add_pool(TensorType type, const AttentionParams& params, TensorStore& store) const {
  const TypeInfo& info = type_info(type);
  if (!std::ranges::contains(kCacheTypes, type)) fail("ggml cannot keep a cache of type {}", info.name);
  if (params.head_size % info.block_weights != 0) {
    fail("a {} cache needs a head size that is a multiple of {}, not {}", info.name, info.block_weights,
         params.head_size);
  }
  return store.add(to_ggml(type), std::array<int64_t, 2>{params.kv_heads * params.head_size, layout_.cells()});
}

}  // namespace gallop::ggml
