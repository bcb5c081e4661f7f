#pragma once

#include <cstddef>
#include <span>

#include "kernels/tile.h"

namespace gallop::kernels {

inline constexpr int kPageSlots = 64;
inline constexpr int kMaxHeadSize = 1024;

// How one head keeps the keys and values of kPageSlots tokens: the keys as tiles, so that scores are an ordinary
// product, and then the values row by row.
class PageFormat {
 public:
  // Throws an Error for a type that cannot hold such heads.
  PageFormat(int head_size, TensorType key_type, TensorType value_type);

  int head_size() const { return head_size_; }
  const TileKernel& key_kernel() const { return key_kernel_; }
  TensorType value_type() const { return value_type_; }
  size_t value_bytes() const { return value_bytes_; }
  size_t bytes() const { return kPageSlots * (key_bytes_ + value_bytes_); }

  // Offsets in a page.
  size_t tile_of(int slot) const { return (slot - slot % key_kernel_.rows) * key_bytes_; }
  size_t value_of(int slot) const { return kPageSlots * key_bytes_ + slot * value_bytes_; }

  // Quantised types hold their heads Hadamard-transformed, which spreads outliers over a block. Queries need the keys'
  // transform, and results the values'. Each is its own inverse.
  void transform_key(std::span<float> head) const;
  void transform_value(std::span<float> head) const;

  // Overwrites `key` and `value`.
  void store(std::span<float> key, std::span<float> value, std::byte* page, int slot) const;
  void copy(const std::byte* from_page, int from_slot, std::byte* to_page, int to_slot) const;

 private:
  void store_key(const std::byte* key, std::byte* page, int slot) const;

  int head_size_;
  TensorType key_type_, value_type_;
  TileKernel key_kernel_;
  size_t key_bytes_, value_bytes_;
};

}  // namespace gallop::kernels
