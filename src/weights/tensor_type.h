#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace gallop {

// The numbers are GGUF's.
enum class TensorType : uint32_t {
  kF32 = 0,
  kF16 = 1,
  kQ4_0 = 2,
  kQ4_1 = 3,
  kQ5_0 = 6,
  kQ5_1 = 7,
  kQ8_0 = 8,
  kQ8_1 = 9,
  kQ2_K = 10,
  kQ3_K = 11,
  kQ4_K = 12,
  kQ5_K = 13,
  kQ6_K = 14,
  kQ8_K = 15,
  kIQ2_XXS = 16,
  kIQ2_XS = 17,
  kIQ3_XXS = 18,
  kIQ1_S = 19,
  kIQ4_NL = 20,
  kIQ3_S = 21,
  kIQ2_S = 22,
  kIQ4_XS = 23,
  kI8 = 24,
  kI16 = 25,
  kI32 = 26,
  kI64 = 27,
  kF64 = 28,
  kIQ1_M = 29,
  kBF16 = 30,
  kTQ1_0 = 34,
  kTQ2_0 = 35,
  kMXFP4 = 39,
  kNVFP4 = 40,
  kQ1_0 = 41,
  kQ2_0 = 42,
  kF8_E4M3 = 43,
  kPQ2_0 = 142,
  kPTQ1_0 = 143,
};

struct TypeInfo {
  std::string_view name;  // Such as "Q4_K".
  int block_weights;
  int block_bytes;
};

std::optional<TensorType> tensor_type_from_id(uint32_t id);
// Takes a name such as "q4_k", in any case.
std::optional<TensorType> tensor_type_from_name(std::string_view name);
const TypeInfo& type_info(TensorType type);

// The size of `weights` values, a whole number of blocks.
size_t byte_size(TensorType type, int64_t weights);

// Decodes whole blocks with ggml's reference code, or ours for a type that ggml lacks. Throws for a type that holds
// no weights: the integers, F64, Q8_1 and Q8_K.
void dequantize(TensorType type, std::span<const std::byte> blocks, std::span<float> out);

// Encodes whole rows of `row_width` values with ggml's quantisers, or ours. Safe to call from several threads. Throws
// for a type that holds no weights. The ternary types and Q1_0 suit only values that have so few levels already.
void quantize(TensorType type, std::span<const float> values, int64_t row_width, std::span<std::byte> out);

}  // namespace gallop
