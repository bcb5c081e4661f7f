#include "kernels/cache_page.h"

#include <array>
#include <cstring>

#include "base/error.h"
#include "kernels/elementwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cache_page.cc"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gallop::kernels::HWY_NAMESPACE {

// Saturates, since a single infinity in the cache would spoil the rest of the sequence.
void encode_f16(std::span<const float> head, std::byte* to) {
  const VF32 largest = hn::Set(kF32, 65504);
  for (size_t i = 0; i < head.size(); i += kLanes) {
    const VF32 values = hn::LoadU(kF32, &head[i]);
    const VF32 bounded = hn::IfThenElse(hn::Gt(hn::Abs(values), largest), hn::CopySign(largest, values), values);
    hn::StoreU(hn::DemoteTo(kF16, bounded), kF16, reinterpret_cast<hwy::float16_t*>(to) + i);
  }
}

}  // namespace gallop::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gallop::kernels {
namespace {

HWY_EXPORT(encode_f16);

using EncodedHead = std::array<std::byte, kMaxHeadSize * sizeof(float)>;

TileKernel checked_kernel(TensorType type, int head_size) {
  const TypeInfo& info = type_info(type);
  const std::optional<TileKernel> kernel = find_tile_kernel(type);
  if (!kernel || info.block_weights > 32) fail("the cache cannot be of type {}", info.name);
  if (head_size > kMaxHeadSize) fail("the head size is {}, and the limit {}", head_size, kMaxHeadSize);
  if (head_size % info.block_weights != 0) fail("a {} cache cannot hold heads of size {}", info.name, head_size);
  return *kernel;
}

bool is_transformed(TensorType type, int head_size) { return type_info(type).block_weights > 1 && head_size % 64 == 0; }

void encode(TensorType type, std::span<const float> head, std::span<std::byte> to) {
  if (type == TensorType::kF16) return HWY_DYNAMIC_DISPATCH(encode_f16)(head, to.data());
  quantize(type, head, std::ssize(head), to);
}

}  // namespace

PageFormat::PageFormat(int head_size, TensorType key_type, TensorType value_type)
    : head_size_(head_size),
      key_type_(key_type),
      value_type_(value_type),
      key_kernel_(checked_kernel(key_type, head_size)),
      key_bytes_(key_kernel_.row_bytes(head_size)),
      value_bytes_(checked_kernel(value_type, head_size).row_bytes(head_size)) {}

void PageFormat::transform_key(std::span<float> head) const {
  if (is_transformed(key_type_, head_size_)) hadamard(head, head_size_ & -head_size_);
}

void PageFormat::transform_value(std::span<float> head) const {
  if (is_transformed(value_type_, head_size_)) hadamard(head, 64);
}

void PageFormat::store(std::span<float> key, std::span<float> value, std::byte* page, int slot) const {
  transform_key(key);
  transform_value(value);
  alignas(64) EncodedHead encoded;
  encode(key_type_, key, {encoded.data(), key_bytes_});
  store_key(encoded.data(), page, slot);
  encode(value_type_, value, {page + value_of(slot), value_bytes_});
}

void PageFormat::copy(const std::byte* from_page, int from_slot, std::byte* to_page, int to_slot) const {
  EncodedHead key;
  key_kernel_.unpack(from_page + tile_of(from_slot), from_slot % key_kernel_.rows, head_size_, key.data());
  store_key(key.data(), to_page, to_slot);
  std::memcpy(to_page + value_of(to_slot), from_page + value_of(from_slot), value_bytes_);
}

void PageFormat::store_key(const std::byte* key, std::byte* page, int slot) const {
  key_kernel_.pack(key, head_size_, page + tile_of(slot), slot % key_kernel_.rows, 1);
}

}  // namespace gallop::kernels
#endif
