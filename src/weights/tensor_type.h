#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace gallop {

// The numbers are GGUF's. Types that no code mentions by name have no enumerator, but are in the table of `type_info`.
enum class TensorType : uint32_t {
  kF32 = 0,
  kF16 = 1,
  kQ4_0 = 2,
  kQ5_0 = 6,
  kQ8_0 = 8,
  kQ4_K = 12,
  kQ5_K = 13,
  kQ6_K = 14,
  kBF16 = 30,
};

struct TypeInfo {
  std::string_view name;  // Such as "Q4_K".
  int block_weights;
  int block_bytes;
};

std::optional<TensorType> tensor_type_from_id(uint32_t id);
const TypeInfo& type_info(TensorType type);

// The size of `weights` values, a whole number of blocks.
size_t byte_size(TensorType type, int64_t weights);

// Decodes whole blocks with ggml's reference code. Throws for a type that holds no weights.
void dequantize(TensorType type, std::span<const std::byte> blocks, std::span<float> out);

// Encodes whole rows of `row_width` values with ggml's quantisers. Safe to call from several threads.
void quantize(TensorType type, std::span<const float> values, int64_t row_width, std::span<std::byte> out);

}  // namespace gallop
