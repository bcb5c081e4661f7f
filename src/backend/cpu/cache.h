#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backend/cpu/sequences.h"
#include "backend/cpu/workspace.h"
#include "backend/program.h"
#include "kernels/cache_page.h"

namespace gallop::cpu {

// The angles of RoPE for the rows of a pass, worked out once for all the layers that share them.
class RopeTable {
 public:
  void forget() { rope_ = nullptr; }
  void prepare(const Rope& rope, std::span<const Position> positions);
  // Norms a head of a query or key, if there is a norm, and turns it to the position of `row`.
  void place(std::span<const float> head, const std::optional<Norm>& norm, int row, float* out) const;

 private:
  const Rope* rope_ = nullptr;
  std::vector<float> cosines_, sines_;
};

// One layer's keys and values: a part of every page.
class Cache {
 public:
  // `params` must outlive this.
  Cache(const AttentionParams& params, const RuntimeOptions& options, size_t offset);

  const kernels::PageFormat& format() const { return format_; }
  size_t end() const { return offset_ + params_.kv_heads * format_.bytes(); }
  std::byte* page(const Lane& lane, int kv_head, int slot) const;

  // Moves accepted drafts to their places, and stores the rows of the pass. Leaves `rope` prepared.
  void store(const Pass& pass, Rows keys, Rows values, RopeTable& rope, ThreadPool& pool) const;

 private:
  void store_head(const Lane& lane, int kv_head, Rows keys, Rows values, const RopeTable& rope) const;

  const AttentionParams& params_;
  kernels::PageFormat format_;
  size_t offset_;
};

}  // namespace gallop::cpu
