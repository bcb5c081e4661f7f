#include "weights/extra_codecs.h"

#include <ggml.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

namespace gallop::codecs {
namespace {

constexpr size_t kScaleBytes = sizeof(ggml_fp16_t);

float load_scale(std::span<const std::byte, kScaleBytes> bytes) {
  ggml_fp16_t half;
  std::memcpy(&half, bytes.data(), kScaleBytes);
  return ggml_fp16_to_fp32(half);
}

// Stores the largest magnitude as the block's scale, and returns it.
float store_scale(std::span<const float> values, std::span<std::byte, kScaleBytes> bytes) {
  float scale = 0;
  for (const float value : values) scale = std::max(scale, std::abs(value));
  const ggml_fp16_t half = ggml_fp32_to_fp16(scale);
  std::memcpy(bytes.data(), &half, kScaleBytes);
  return scale;
}

int ternary_code(float value, float scale) { return scale > 0 ? static_cast<int>(std::round(value / scale)) + 1 : 1; }

// A PTQ1_0 byte holds five base-3 digits as a fraction of 256, so multiplying by 3^n brings digit n to the top.
struct Digit {
  size_t byte;
  size_t place;
};
constexpr std::array kPowersOfThree{1, 3, 9, 27, 81};

Digit ptq1_0_digit(size_t weight) {
  if (weight < 80) return {weight % 16, weight / 16};
  if (weight < 120) return {16 + weight % 8, (weight - 80) / 8};
  return {24 + weight % 2, (weight - 120) / 2};
}

constexpr int kF8Sign = 0x80;
constexpr int kF8Nan = 0x7f;
constexpr float kF8Largest = 448;
constexpr float kF8SmallestNormal = 1.0f / 64;

}  // namespace

void decode_two_bit(std::span<const std::byte> block, std::span<float> out) {
  const float scale = load_scale(block.first<kScaleBytes>());
  for (size_t j = 0; j < out.size(); ++j) {
    const int code = std::to_integer<int>(block[kScaleBytes + j / 4] >> 2 * (j % 4)) & 3;
    out[j] = (code - 1) * scale;
  }
}

void encode_two_bit(std::span<const float> values, std::span<std::byte> block) {
  std::ranges::fill(block, std::byte{0});
  const float scale = store_scale(values, block.first<kScaleBytes>());
  for (size_t j = 0; j < values.size(); ++j) {
    block[kScaleBytes + j / 4] |= std::byte(ternary_code(values[j], scale) << 2 * (j % 4));
  }
}

void decode_ptq1_0(std::span<const std::byte> block, std::span<float> out) {
  const float scale = load_scale(block.last<kScaleBytes>());
  for (size_t j = 0; j < out.size(); ++j) {
    const auto [byte, place] = ptq1_0_digit(j);
    const int code = std::to_integer<int>(block[byte]) * kPowersOfThree[place] % 256 * 3 / 256;
    out[j] = (code - 1) * scale;
  }
}

void encode_ptq1_0(std::span<const float> values, std::span<std::byte> block) {
  const float scale = store_scale(values, block.last<kScaleBytes>());
  std::array<int, 26> numbers{};
  for (size_t j = 0; j < values.size(); ++j) {
    const auto [byte, place] = ptq1_0_digit(j);
    numbers[byte] += ternary_code(values[j], scale) * kPowersOfThree[4 - place];
  }
  std::ranges::transform(numbers, block.begin(), [](int number) { return std::byte((256 * number + 242) / 243); });
}

void decode_f8_e4m3(std::span<const std::byte> block, std::span<float> out) {
  const int code = std::to_integer<int>(block[0]);
  const int exponent = code >> 3 & 15;
  const float mantissa = code & 7;
  float magnitude = exponent == 0 ? mantissa / 512 : std::ldexp(8 + mantissa, exponent - 10);
  if ((code & ~kF8Sign) == kF8Nan) magnitude = std::numeric_limits<float>::quiet_NaN();
  out[0] = code & kF8Sign ? -magnitude : magnitude;
}

void encode_f8_e4m3(std::span<const float> values, std::span<std::byte> block) {
  int code = kF8Nan;
  if (!std::isnan(values[0])) {
    const float magnitude = std::min(std::abs(values[0]), kF8Largest);
    const int exponent = std::ilogb(std::max(magnitude, kF8SmallestNormal));
    // The steps include the leading one, so rounding up to 16 carries into the exponent.
    const int steps = static_cast<int>(std::nearbyint(std::ldexp(magnitude, 3 - exponent)));
    code = (exponent + 6) * 8 + steps;
  }
  block[0] = std::byte(std::signbit(values[0]) ? code | kF8Sign : code);
}

}  // namespace gallop::codecs
