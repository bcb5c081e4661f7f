#include "backend/ggml/encoding.h"

#include <ggml.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <ranges>
#include <vector>

namespace gallop::ggml {
namespace {

using enum TensorType;
using Floats = std::span<const float>;

constexpr int kSignRun = 128;
constexpr int kNibbleRun = 32;
constexpr int64_t kPiece = 1 << 20;  // Weights; a whole number of any type's blocks.

struct SignBlock {  // Q1_0.
  ggml_fp16_t scale;
  std::array<uint8_t, kSignRun / 8> positive;
};

struct NibbleBlock {  // Q4_0.
  ggml_fp16_t scale;
  std::array<uint8_t, kNibbleRun / 2> codes;
};

// Calls `visit` with each piece of the tensor's values until it returns false, and says whether it never did.
template <class Visit>
bool all_pieces(const Tensor& tensor, Visit visit) {
  std::vector<float> values;
  for (int64_t first = 0; first < tensor.weights(); first += kPiece) {
    values.resize(std::min(kPiece, tensor.weights() - first));
    dequantize(tensor.type, tensor.data.subspan(byte_size(tensor.type, first)), values);
    if (!visit(Floats(values))) return false;
  }
  return true;
}

// The least magnitude that is not zero, if there is one. In a 2-bit block every value is a multiple of it.
float step_of(Floats run) {
  float step = 0;
  for (const float value : run) {
    if (value != 0 && (step == 0 || std::abs(value) < step)) step = std::abs(value);
  }
  return step;
}

bool is_ternary(Floats run) {
  return std::ranges::all_of(run, [step = step_of(run)](float value) { return value == 0 || std::abs(value) == step; });
}

// A zero is plus in the first plane and minus in the second.
SignBlock to_signs(Floats run, int plane) {
  SignBlock block{.scale = ggml_fp32_to_fp16(step_of(run))};
  for (int i = 0; i < kSignRun; ++i) block.positive[i / 8] |= (plane == 0 ? run[i] >= 0 : run[i] > 0) << (i % 8);
  return block;
}

NibbleBlock to_nibbles(Floats run) {
  const float step = step_of(run);
  const auto code = [&](int i) {
    return 8 + (run[i] >= step) + (run[i] > step) - (run[i] <= -step) - (run[i] < -step);
  };
  NibbleBlock block{.scale = ggml_fp32_to_fp16(step)};
  for (int i = 0; i < kNibbleRun / 2; ++i) block.codes[i] = code(i) | code(i + kNibbleRun / 2) << 4;
  return block;
}

template <class Encode>
auto encode_runs(Floats values, int run, Encode encode) {
  return values | std::views::chunk(run) | std::views::transform(encode) | std::ranges::to<std::vector>();
}

}  // namespace

Encoding choose_encoding(const Tensor& tensor) {
  if (tensor.type == kF8_E4M3) return {kF16};
  if (tensor.type != kQ2_0 && tensor.type != kPQ2_0 && tensor.type != kPTQ1_0) return {tensor.type};
  const auto fits_planes = [](Floats piece) {
    return std::ranges::all_of(piece | std::views::chunk(kSignRun), is_ternary);
  };
  if (tensor.columns() % kSignRun == 0 && all_pieces(tensor, fits_planes)) return {kQ1_0, 2};
  return {kQ4_0};
}

void encode_plane(const Tensor& tensor, Encoding encoding, int plane,
                  const std::function<void(std::span<const std::byte>)>& sink) {
  if (encoding.type == tensor.type) return sink(tensor.data);
  const auto send = [&](const auto& blocks) { sink(std::as_bytes(std::span(blocks))); };
  all_pieces(tensor, [&](Floats values) {
    if (encoding.type == kQ1_0) {
      send(encode_runs(values, kSignRun, [&](Floats run) { return to_signs(run, plane); }));
    } else if (encoding.type == kQ4_0) {
      send(encode_runs(values, kNibbleRun, to_nibbles));
    } else {
      send(values | std::views::transform(ggml_fp32_to_fp16) | std::ranges::to<std::vector>());
    }
    return true;
  });
}

}  // namespace gallop::ggml
