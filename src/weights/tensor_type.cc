#include "weights/tensor_type.h"

#include <ggml.h>

#include <algorithm>
#include <array>
#include <cassert>
#include <cstring>
#include <utility>
#include <vector>

#include "base/error.h"
#include "weights/extra_codecs.h"
#include "weights/names.h"

namespace gallop {
namespace {

using enum TensorType;

struct TypeRow {
  TensorType type;
  TypeInfo info;
  // Null where ggml does the work.
  void (*decode)(std::span<const std::byte> block, std::span<float> out) = nullptr;
  void (*encode)(std::span<const float> values, std::span<std::byte> block) = nullptr;
};

constexpr auto kTypes = std::to_array<TypeRow>({
    {kF32, {"F32", 1, 4}},
    {kF16, {"F16", 1, 2}},
    {kQ4_0, {"Q4_0", 32, 18}},
    {kQ4_1, {"Q4_1", 32, 20}},
    {kQ5_0, {"Q5_0", 32, 22}},
    {kQ5_1, {"Q5_1", 32, 24}},
    {kQ8_0, {"Q8_0", 32, 34}},
    {kQ8_1, {"Q8_1", 32, 36}},
    {kQ2_K, {"Q2_K", 256, 84}},
    {kQ3_K, {"Q3_K", 256, 110}},
    {kQ4_K, {"Q4_K", 256, 144}},
    {kQ5_K, {"Q5_K", 256, 176}},
    {kQ6_K, {"Q6_K", 256, 210}},
    {kQ8_K, {"Q8_K", 256, 292}},
    {kIQ2_XXS, {"IQ2_XXS", 256, 66}},
    {kIQ2_XS, {"IQ2_XS", 256, 74}},
    {kIQ3_XXS, {"IQ3_XXS", 256, 98}},
    {kIQ1_S, {"IQ1_S", 256, 50}},
    {kIQ4_NL, {"IQ4_NL", 32, 18}},
    {kIQ3_S, {"IQ3_S", 256, 110}},
    {kIQ2_S, {"IQ2_S", 256, 82}},
    {kIQ4_XS, {"IQ4_XS", 256, 136}},
    {kI8, {"I8", 1, 1}},
    {kI16, {"I16", 1, 2}},
    {kI32, {"I32", 1, 4}},
    {kI64, {"I64", 1, 8}},
    {kF64, {"F64", 1, 8}},
    {kIQ1_M, {"IQ1_M", 256, 56}},
    {kBF16, {"BF16", 1, 2}},
    {kTQ1_0, {"TQ1_0", 256, 54}},
    {kTQ2_0, {"TQ2_0", 256, 66}},
    {kMXFP4, {"MXFP4", 32, 17}},
    {kNVFP4, {"NVFP4", 64, 36}},
    {kQ1_0, {"Q1_0", 128, 18}},
    {kQ2_0, {"Q2_0", 64, 18}, codecs::decode_two_bit, codecs::encode_two_bit},
    {kF8_E4M3, {"F8_E4M3", 1, 1}, codecs::decode_f8_e4m3, codecs::encode_f8_e4m3},
    {kPQ2_0, {"PQ2_0", 128, 34}, codecs::decode_two_bit, codecs::encode_two_bit},
    {kPTQ1_0, {"PTQ1_0", 128, 28}, codecs::decode_ptq1_0, codecs::encode_ptq1_0},
});

const TypeRow& row_of(TensorType type) { return *std::ranges::find(kTypes, type, &TypeRow::type); }

ggml_type to_ggml(TensorType type) {
  const auto id = static_cast<ggml_type>(std::to_underlying(type));
  if (type != kF32 && !ggml_get_type_traits(id)->to_float) {
    fail("a tensor of type {} cannot hold weights", type_info(type).name);
  }
  return id;
}

template <class Bytes, class Floats, class Visit>
void for_each_block(const TypeInfo& info, Bytes bytes, Floats floats, Visit visit) {
  for (size_t block = 0; block < floats.size() / info.block_weights; ++block) {
    visit(bytes.subspan(block * info.block_bytes, info.block_bytes),
          floats.subspan(block * info.block_weights, info.block_weights));
  }
}

}  // namespace

std::optional<TensorType> tensor_type_from_id(uint32_t id) {
  const auto type = static_cast<TensorType>(id);
  return std::ranges::contains(kTypes, type, &TypeRow::type) ? std::optional(type) : std::nullopt;
}

std::optional<TensorType> tensor_type_from_name(std::string_view name) {
  const auto* row = std::ranges::find(kTypes, to_upper(name), [](const TypeRow& each) { return each.info.name; });
  return row == kTypes.end() ? std::nullopt : std::optional(row->type);
}

const TypeInfo& type_info(TensorType type) { return row_of(type).info; }

size_t byte_size(TensorType type, int64_t weights) {
  const TypeInfo& info = type_info(type);
  return weights / info.block_weights * info.block_bytes;
}

void dequantize(TensorType type, std::span<const std::byte> blocks, std::span<float> out) {
  assert(blocks.size() >= byte_size(type, out.size()));
  if (const TypeRow& row = row_of(type); row.decode) {
    for_each_block(row.info, blocks, out, row.decode);
  } else if (type == kF32) {
    std::memcpy(out.data(), blocks.data(), out.size_bytes());
  } else {
    ggml_get_type_traits(to_ggml(type))->to_float(blocks.data(), out.data(), out.size());
  }
}

void quantize(TensorType type, std::span<const float> values, int64_t row_width, std::span<std::byte> out) {
  assert(out.size() >= byte_size(type, values.size()));
  if (const TypeRow& row = row_of(type); row.encode) {
    for_each_block(row.info, out, values, [&](auto block, auto part) { row.encode(part, block); });
    return;
  }
  const ggml_type id = to_ggml(type);
  // The smallest types abort unless told each column's importance. All count the same here.
  const std::vector<float> importance(ggml_quantize_requires_imatrix(id) ? row_width : 0, 1.0f);
  ggml_quantize_chunk(id, values.data(), out.data(), 0, values.size() / row_width, row_width,
                      importance.empty() ? nullptr : importance.data());
}

}  // namespace gallop
