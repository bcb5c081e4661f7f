#include "backend/ggml/encoding.h"

#include <ggml.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <vector>

#include "backend/ggml/versions.h"
#include "base/memory.h"

namespace gallop::ggml {
namespace {

using enum TensorType;
using Bytes = std::span<const std::byte>;

constexpr int64_t kTaskWeights = 1 << 20;  // A whole number of any type's blocks.
constexpr int64_t kPieceWeights = 64 * kTaskWeights;
constexpr size_t kScaleBytes = sizeof(ggml_fp16_t);
constexpr uint64_t kLowBits = 0x5555555555555555;

// Thirty-two weights of Q2_0 or PQ2_0, the first in the lowest bits. Each is (its two bits - 1) * scale.
struct Run {
  uint16_t scale;
  uint64_t codes;
};
constexpr int kRun = 32;

class Runs {
 public:
  Runs(TensorType type, Bytes blocks)
      : blocks_(blocks), block_bytes_(type_info(type).block_bytes), in_block_(type_info(type).block_weights / kRun) {}

  size_t size() const { return blocks_.size() / block_bytes_ * in_block_; }
  Run operator[](size_t index) const {
    const std::byte* block = &blocks_[index / in_block_ * block_bytes_];
    Run run{};
    std::memcpy(&run.scale, block, kScaleBytes);
    std::memcpy(&run.codes, block + kScaleBytes + index % in_block_ * sizeof(run.codes), sizeof(run.codes));
    return run;
  }

 private:
  Bytes blocks_;
  size_t block_bytes_, in_block_;
};

bool fits_planes(const Tensor& tensor) {
  const size_t together = type_info(kQ1_0).block_weights / kRun;
  if (tensor.columns() % type_info(kQ1_0).block_weights != 0) return false;
  if (tensor.type == kPTQ1_0) return true;
  const Runs runs(tensor.type, tensor.data);
  for (size_t i = 0; i < runs.size(); ++i) {
    const auto [scale, codes] = runs[i];
    if ((codes & codes >> 1 & kLowBits) != 0 || scale != runs[i - i % together].scale) return false;
  }
  return true;
}

// A zero is plus in the first plane and minus in the second.
uint32_t to_signs(uint64_t codes, int plane) {
  uint64_t bits = (codes >> 1 | (plane == 0 ? codes : 0)) & kLowBits;
  bits = (bits | bits >> 1) & 0x3333333333333333;
  bits = (bits | bits >> 2) & 0x0F0F0F0F0F0F0F0F;
  bits = (bits | bits >> 4) & 0x00FF00FF00FF00FF;
  bits = (bits | bits >> 8) & 0x0000FFFF0000FFFF;
  return static_cast<uint32_t>(bits | bits >> 16);
}

std::array<uint8_t, kRun / 2> to_nibbles(uint64_t codes) {
  const auto nibble = [&](int i) { return (codes >> 2 * i & 3) + 7; };
  std::array<uint8_t, kRun / 2> nibbles{};
  for (int i = 0; i < kRun / 2; ++i) nibbles[i] = nibble(i) | nibble(i + kRun / 2) << 4;
  return nibbles;
}

// In each of the three targets, a block is a scale and then its runs.
void recode(const Runs& runs, TensorType target, int plane, std::byte* out) {
  const auto put = [&](const auto& value) { out = std::ranges::copy(std::as_bytes(std::span(&value, 1)), out).out; };
  const size_t in_block = type_info(target).block_weights / kRun;
  for (size_t i = 0; i < runs.size(); ++i) {
    const auto [scale, codes] = runs[i];
    if (i % in_block == 0) put(scale);
    target == kQ2_0 ? put(codes) : target == kQ1_0 ? put(to_signs(codes, plane)) : put(to_nibbles(codes));
  }
}

std::vector<std::byte> through_floats(TensorType from, Bytes blocks, int64_t weights, TensorType to) {
  std::vector<float> values(weights);
  std::vector<std::byte> result(byte_size(to, weights));
  dequantize(from, blocks, values);
  quantize(to, values, weights, result);
  return result;
}

void encode_part(const Tensor& tensor, int64_t first, TensorType target, int plane, std::byte* out) {
  const int64_t weights = std::min(kTaskWeights, tensor.weights() - first);
  const Bytes blocks = tensor.data.subspan(byte_size(tensor.type, first), byte_size(tensor.type, weights));
  if (target == kF16) {
    std::ranges::copy(through_floats(tensor.type, blocks, weights, kF16), out);
  } else if (tensor.type == kPTQ1_0) {
    recode({kPQ2_0, through_floats(kPTQ1_0, blocks, weights, kPQ2_0)}, target, plane, out);
  } else {
    recode({tensor.type, blocks}, target, plane, out);
  }
}

}  // namespace

Encoding choose_encoding(const Tensor& tensor) {
  if (tensor.type == kF8_E4M3) return {kF16};
  if (has_type(tensor.type)) return {tensor.type};
  if (has_type(kQ2_0)) return {kQ2_0};
  return fits_planes(tensor) ? Encoding{kQ1_0, 2} : Encoding{kQ4_0};
}

void encode_plane(const Tensor& tensor, Encoding encoding, int plane, ThreadPool& pool,
                  const std::function<void(std::span<const std::byte>)>& sink) {
  if (encoding.type == tensor.type) return sink(tensor.data);
  std::vector<std::byte> piece;
  for (int64_t first = 0; first < tensor.weights(); first += kPieceWeights) {
    const int64_t weights = std::min(kPieceWeights, tensor.weights() - first);
    piece.resize(byte_size(encoding.type, weights));
    pool.for_each(static_cast<int>(divide_up(weights, kTaskWeights)), [&](int task) {
      const int64_t skipped = task * kTaskWeights;
      encode_part(tensor, first + skipped, encoding.type, plane, &piece[byte_size(encoding.type, skipped)]);
    });
    sink(piece);
  }
}

}  // namespace gallop::ggml
