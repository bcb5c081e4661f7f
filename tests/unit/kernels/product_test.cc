#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "base/processor.h"
#include "kernels/every_target.h"
#include "kernels/tile.h"
#include "kernels/traps.h"

namespace gallop::kernels {
namespace {

using enum TensorType;
using Bytes = std::vector<std::byte>;
using Floats = std::vector<float>;

constexpr TensorType kTypes[] = {kF32,   kF16,   kBF16,  kF8_E4M3, kQ4_0,  kQ4_1,    kQ5_0,   kQ5_1,  kQ8_0,    kIQ4_NL,
                                 kQ2_K,  kQ3_K,  kQ4_K,  kQ5_K,    kQ6_K,  kIQ4_XS,  kQ1_0,   kQ2_0,  kPQ2_0,   kPTQ1_0,
                                 kTQ1_0, kTQ2_0, kMXFP4, kIQ1_S,   kIQ1_M, kIQ2_XXS, kIQ2_XS, kIQ2_S, kIQ3_XXS, kIQ3_S};

Floats decode(TensorType type, std::span<const std::byte> blocks) {
  Floats weights(blocks.size() / type_info(type).block_bytes * type_info(type).block_weights);
  dequantize(type, blocks, weights);
  return weights;
}

// NaN if any value is.
float peak(std::span<const float> values) {
  uint32_t bits = 0;
  for (const float value : values) bits = std::max(bits, std::bit_cast<uint32_t>(std::abs(value)));
  return std::bit_cast<float>(bits);
}

// Blocks of random bytes, so that every code occurs. Those kept are alike in size, so that none hides another's error.
Bytes random_blocks(TensorType type, int weights, std::mt19937& random) {
  Bytes blocks(byte_size(type, weights));
  const size_t block_bytes = type_info(type).block_bytes;
  for (size_t at = 0; at < blocks.size();) {
    const std::span block = std::span(blocks).subspan(at, block_bytes);
    std::ranges::generate(block, [&] { return static_cast<std::byte>(random()); });
    if (const float largest = peak(decode(type, block)); largest >= 1 && largest <= 8) at += block_bytes;
  }
  return blocks;
}

// A block of one byte, but for those that would make its weights huge or NaN.
Bytes uniform_block(TensorType type, std::byte fill) {
  constexpr std::byte kHarmless{0x3C};
  Bytes block(type_info(type).block_bytes, fill);
  if (peak(decode(type, block)) < 1e9) return block;
  std::ranges::fill(block, kHarmless);
  for (std::byte& byte : block) {
    byte = fill;
    if (!(peak(decode(type, block)) < 1e9)) byte = kHarmless;
  }
  return block;
}

// Each half of a run has a power of two for its scale.
void fill_ternary(std::span<float> run, int half_bit, std::mt19937& random) {
  const float scales[] = {std::ldexp(0.04F, -static_cast<int>(random() % 3)),
                          std::ldexp(0.04F, -static_cast<int>(random() % 3))};
  for (size_t i = 0; i < run.size(); ++i) {
    const int code = (i & ~half_bit) == 0 ? 127 : std::uniform_int_distribution(-127, 127)(random);
    run[i] = scales[(i & half_bit) != 0] * code;
  }
}

// Values that `format` holds exactly, with a different scale wherever it allows one.
Floats exact_inputs(ActivationFormat format, int columns, int rows, std::mt19937& random) {
  const int run = format == ActivationFormat::kSuperBlock ? kSpan : 32;
  Floats values(rows * columns);
  if (format == ActivationFormat::kTernary || format == ActivationFormat::kTransposedTernary) {
    for (size_t first = 0; first < values.size(); first += TernarySpan::kRun) {
      fill_ternary({&values[first], TernarySpan::kRun}, format == ActivationFormat::kTernary ? 2 : 8, random);
    }
    return values;
  }
  for (int first = 0; first < rows * columns; first += run) {
    const std::span part = std::span(values).subspan(first, std::min(run, rows * columns - first));
    const float scale = std::uniform_real_distribution(0.01F, 0.04F)(random);
    std::ranges::generate(part, [&] { return scale * std::uniform_int_distribution(-127, 127)(random); });
    part[random() % part.size()] = scale * (random() % 2 ? 127 : -127);
  }
  return values;
}

// A packed tile, and the plain weights that it stands for.
class Tile {
 public:
  Tile(TensorType type, const Bytes& rows)
      : kernel_(find_tile_kernel(type).value()),
        weights_(decode(type, rows)),
        columns_(weights_.size() / kernel_.rows),
        packed_(rows.size()) {
    kernel_.pack(rows.data(), columns_, packed_.data(), 0, kernel_.rows);
  }

  Floats multiply(std::span<const float> inputs, int first, int count) const {
    const int rows = inputs.size() / columns_;
    Activations x{kernel_.format, columns_, rows, nullptr};
    hwy::AlignedVector<std::byte> stored(x.bytes(), std::byte{0xFF});
    x.data = stored.data();
    for (int row = 0; row < rows; ++row) store_activations(inputs.subspan(row * columns_, columns_), x, row);
    hwy::AlignedVector<float> sums(count * kernel_.rows, std::nanf(""));
    kernel_.multiply(packed_.data(), x.slice(first, count), sums.data(), packed_.data());
    return {sums.begin(), sums.end()};
  }

  Floats multiply(std::span<const float> inputs) const { return multiply(inputs, 0, inputs.size() / columns_); }

  // What multiply(inputs)[index] stands for.
  double exact_sum(std::span<const float> inputs, size_t index) const {
    const float* x = &inputs[index / kernel_.rows * columns_];
    const float* weights = &weights_[index % kernel_.rows * columns_];
    double sum = 0;
    for (int column = 0; column < columns_; ++column) sum += double{weights[column]} * x[column];
    return sum;
  }

  // `tolerance` is a share of the largest sum that weights of this size could give. A row of zeros leaves the
  // rounding error of its offset, and is measured against the other rows.
  void expect_product(std::span<const float> inputs, double tolerance) const {
    const Floats sums = multiply(inputs);
    for (size_t i = 0; i < sums.size(); ++i) {
      const auto x = inputs.subspan(i / kernel_.rows * columns_, columns_);
      const auto weights = std::span(weights_).subspan(i % kernel_.rows * columns_, columns_);
      double magnitude = 0;
      for (const float value : x) magnitude += std::abs(value);
      ASSERT_NEAR(sums[i], exact_sum(inputs, i),
                  tolerance * magnitude * (peak(weights) > 0 ? peak(weights) : peak(weights_)))
          << "row " << i / kernel_.rows << ", tile row " << i % kernel_.rows << ", " << columns_ << " columns";
    }
  }

 private:
  TileKernel kernel_;
  Floats weights_;
  int columns_;
  hwy::AlignedVector<std::byte> packed_;
};

// Stands for the dot extension among the targets.
constexpr int64_t kDotExtension = HWY_ARCH_X86 ? HWY_AVX2 | HWY_SSE2 : HWY_ALL_NEON;

class Product : public EveryTarget {
 protected:
  void SetUp() override {
    set_dot_extension_for_test(GetParam() == kDotExtension);
    if (GetParam() != kDotExtension || has_dot_extension()) return;
#if defined(__x86_64__) && defined(__linux__)
    if (__builtin_cpu_supports("avx2")) return emulate_avx_vnni();
#endif
    GTEST_SKIP() << "the processor has no dot extension";
  }
  void TearDown() override { set_dot_extension_for_test(has_dot_extension()); }

  template <class Check>
  static void for_each_type(const Check& check) {
    for (const TensorType type : kTypes) {
      SCOPED_TRACE(type_info(type).name);
      check(type, find_tile_kernel(type).value());
    }
  }

  Tile random_tile(TensorType type, int columns) {
    return {type, random_blocks(type, find_tile_kernel(type)->rows * columns, random_)};
  }

  // Two whole spans and a block.
  static int ragged_columns(const TileKernel& kernel) { return 2 * kSpan + kernel.block_weights; }

  std::mt19937 random_{1};
};
GALLOP_ON_EVERY_TARGET(Product);
INSTANTIATE_TEST_SUITE_P(DotExtension, Product, testing::Values(kDotExtension));

TEST_P(Product, RunsOnTheChosenTarget) {
  const char* plain = HWY_ARCH_X86 ? hwy::TargetName(GetParam()) : "NEON";
  EXPECT_STREQ(instruction_set(), GetParam() != kDotExtension ? plain : HWY_ARCH_X86 ? "AVX_VNNI" : "NEON_DOT");
}

TEST_P(Product, HasNoKernelForATypeWithoutAnUnpacker) { EXPECT_FALSE(find_tile_kernel(kI32)); }

TEST_P(Product, MatchesTheDequantisedWeights) {
  for_each_type([&](TensorType type, const TileKernel& kernel) {
    for (const int columns : {kernel.block_weights, 2 * kSpan - kernel.block_weights, ragged_columns(kernel)}) {
      random_tile(type, columns).expect_product(exact_inputs(kernel.format, columns, 3, random_), 3e-7);
    }
  });
}

// A grid has up to 2,048 entries of eight weights, and these weights meet each of them.
TEST_P(Product, DecodesEveryEntryOfAGrid) {
  for_each_type([&](TensorType type, const TileKernel& kernel) {
    if (!type_info(type).name.starts_with("IQ") || type_info(type).name.starts_with("IQ4")) return;
    for (int rows = 0; rows < 512; rows += kernel.rows) {
      random_tile(type, 2 * kSpan).expect_product(exact_inputs(kernel.format, 2 * kSpan, 1, random_), 3e-7);
    }
  });
}

TEST_P(Product, DoesNotSaturateOnExtremeCodes) {
  for_each_type([&](TensorType type, const TileKernel& kernel) {
    const int columns = std::max(kernel.block_weights, 32);
    Floats inputs(columns, 1);
    inputs.resize(2 * columns, -1);
    for (int fill = 0; fill < 256; fill += kernel.rows) {
      Bytes rows;
      for (int row = 0; row < kernel.rows; ++row) {
        const Bytes block = uniform_block(type, static_cast<std::byte>(fill + row));
        for (int column = 0; column < columns; column += kernel.block_weights) rows.append_range(block);
      }
      Tile(type, rows).expect_product(inputs, 1e-4);
    }
  });
}

TEST_P(Product, GivesARowTheSameBitsInAnyCompany) {
  // A trap for each emulated instruction is slow, and those kernels take four rows at once.
  const bool emulated = GetParam() == kDotExtension && !has_dot_extension();
  const int rows = emulated ? 6 : 70;
  for_each_type([&](TensorType type, const TileKernel& kernel) {
    const Tile tile = random_tile(type, ragged_columns(kernel));
    Floats inputs(rows * ragged_columns(kernel));
    std::ranges::generate(inputs, [&] { return std::normal_distribution<float>()(random_); });
    const Floats together = tile.multiply(inputs);
    for (int count = 1; count <= std::min(20, rows - 1); ++count) {
      const int first = random_() % (rows - count + 1);
      const auto expected = together.begin() + first * kernel.rows;
      ASSERT_EQ(tile.multiply(inputs, first, count), Floats(expected, expected + count * kernel.rows)) << count;
    }
    // These inputs are rounded, and their errors mostly cancel.
    tile.expect_product(inputs, 2e-3);
  });
}

// Ternary weights are exact, so the rounding of the inputs is all of their error. The yardstick is llama.cpp's
// rounding.
TEST_P(Product, RoundsTernaryInputsAsFinelyAsBlocksOf32) {
  constexpr int kRows = 40, kColumns = 4 * kSpan;
  for (const TensorType type : {kQ2_0, kTQ2_0}) {
    const Tile tile = random_tile(type, kColumns);
    Floats inputs(kRows * kColumns);
    std::ranges::generate(inputs, [&] { return std::student_t_distribution<float>(5)(random_); });
    Bytes blocks(byte_size(kQ8_0, inputs.size()));
    quantize(kQ8_0, inputs, kColumns, blocks);
    const Floats rounded = decode(kQ8_0, blocks), sums = tile.multiply(inputs);
    double ours = 0, theirs = 0;
    for (size_t i = 0; i < sums.size(); ++i) {
      ours += std::pow(sums[i] - tile.exact_sum(inputs, i), 2);
      theirs += std::pow(tile.exact_sum(rounded, i) - tile.exact_sum(inputs, i), 2);
    }
    EXPECT_LT(ours / theirs, 1.2) << type_info(type).name;
  }
}

TEST_P(Product, KeepsABadInputToItsOwnRow) {
  for_each_type([&](TensorType type, const TileKernel& kernel) {
    Floats inputs = exact_inputs(kernel.format, kSpan, 4, random_);
    inputs[40] = std::nanf("");
    inputs[kSpan + 77] = -std::numeric_limits<float>::infinity();
    std::fill_n(&inputs[2 * kSpan], kSpan, 0);
    const Floats sums = random_tile(type, kSpan).multiply(inputs);
    for (int i = 0; i < kernel.rows; ++i) {
      ASSERT_TRUE(std::isnan(sums[i]));
      ASSERT_FALSE(std::isfinite(sums[kernel.rows + i]));
      ASSERT_EQ(sums[2 * kernel.rows + i], 0);
      ASSERT_TRUE(std::isfinite(sums[3 * kernel.rows + i]));
    }
  });
}

TEST_P(Product, UnpacksTheRowsThatWerePackedInParts) {
  for_each_type([&](TensorType type, const TileKernel& kernel) {
    const int columns = ragged_columns(kernel);
    const size_t row_bytes = byte_size(type, columns);
    ASSERT_EQ(kernel.tile_bytes(columns), kernel.rows * row_bytes);
    Bytes rows(kernel.rows * row_bytes);
    std::ranges::generate(rows, [&] { return static_cast<std::byte>(random_()); });
    Bytes tile(rows.size());
    kernel.pack(&rows[row_bytes], columns, tile.data(), 1, kernel.rows - 1);
    kernel.pack(rows.data(), columns, tile.data(), 0, 1);
    Bytes unpacked(rows.size());
    for (int row = 0; row < kernel.rows; ++row) kernel.unpack(tile.data(), row, columns, &unpacked[row * row_bytes]);
    ASSERT_EQ(unpacked, rows);
  });
}

}  // namespace
}  // namespace gallop::kernels
