#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

// The rows that a product multiplies, in the form that its weight type wants. A row is cut into spans of 256 columns,
// and the same span of all rows is stored together, which is the order in which a product reads them.
namespace gallop::kernels {

inline constexpr int kSpan = 256;

// Integer formats are as fine as llama.cpp's for the same weight type, so that accuracy is no worse.
enum class ActivationFormat {
  kFloat,
  kSuperBlock,
  kBlock,
  // As kBlock, but each run of 16 codes is transposed as a 4 by 4 matrix, to meet weights packed four to a byte.
  kTransposedBlock,
  kTernary,
  kTransposedTernary,
};

struct FloatSpan {
  float values[kSpan];
  float padding[16];  // Keeps the rows of a pass out of each other's cache sets.
};

// The middle of the range of 6-bit weight codes.
inline constexpr int kCentre = 32;

// Codes lie within ±127, so that pairs of products never saturate 16 bits.
struct alignas(64) SuperBlockSpan {
  int8_t codes[kSpan];
  // Sums of the codes of each 16 and each 32 columns. Every four are in the order 0, 2, 1, 3.
  int16_t sums_of_16[16];
  int16_t sums_of_32[8];
  float scale;
  // For each 16 columns, -kCentre times the sum of the first two codes of every four, and of the last two.
  alignas(64) int16_t centring[16][2];
};

struct alignas(64) BlockSpan {
  int8_t codes[kSpan];
  // For each 32 columns: their scale, and the sum of the values that their codes stand for.
  float scales[8];
  float sums[8];
};

// For processors that multiply bytes in pairs, and so keep two sums: of the first two codes of every four, and of the
// last two. In a run, the 32 codes of each of those halves have their own scale, so the run is widened only once.
struct alignas(64) TernarySpan {
  static constexpr int kRun = 64;

  int8_t codes[kSpan];
  int16_t multipliers[kSpan / kRun][2];  // A half's scale is `scale` times this.
  int16_t negated_sums[kSpan / kRun][2];
  float scale;
};

constexpr size_t span_bytes(ActivationFormat format) {
  static_assert(sizeof(TernarySpan) == sizeof(BlockSpan));
  if (format == ActivationFormat::kSuperBlock) return sizeof(SuperBlockSpan);
  return format == ActivationFormat::kFloat ? sizeof(FloatSpan) : sizeof(BlockSpan);
}

// A view. `data` is aligned to 64 bytes.
struct Activations {
  ActivationFormat format;
  int columns;
  int rows;
  std::byte* data;
  int stored_rows = rows;  // The distance from a span of one row to its next, in spans.

  int spans() const { return (columns + kSpan - 1) / kSpan; }
  size_t bytes() const { return span_bytes(format) * spans() * stored_rows; }
  std::byte* at(int span, int row) const { return data + span_bytes(format) * (size_t{1} * span * stored_rows + row); }
  Activations slice(int first_row, int count) const { return {format, columns, count, at(0, first_row), stored_rows}; }
};

// Writes `values`, which for the integer formats are a whole number of blocks, to one row of `to`, starting at the
// beginning of `first_span`. A value that is not finite makes the products of its row NaN.
void store_activations(std::span<const float> values, const Activations& to, int row, int first_span = 0);

}  // namespace gallop::kernels
