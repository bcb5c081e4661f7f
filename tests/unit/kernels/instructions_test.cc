// Guards the products' speed without a clock. The counts are those of AVX2 and the compiler in environment.yml.
#if defined(__x86_64__) && defined(__linux__) && defined(NDEBUG) && !defined(__SANITIZE_ADDRESS__)
#include <hwy/aligned_allocator.h>

#include "base/processor.h"
#include "kernels/every_target.h"
#include "kernels/tile.h"
#include "kernels/traps.h"

namespace gallop::kernels {
namespace {

// Instructions for one span of a tile.
struct Budget {
  TensorType type;
  int one_row, eight_rows;
};

using enum TensorType;
constexpr Budget kBudgets[] = {
    {kF16, 2002, 9175},    {kQ8_0, 1342, 6335},    {kQ6_K, 1278, 4856},    {kQ5_K, 1299, 4699},   {kQ5_0, 1217, 4807},
    {kQ4_K, 1083, 4184},   {kQ4_0, 1025, 4295},    {kIQ4_XS, 1645, 6587},  {kIQ4_NL, 1505, 6516}, {kMXFP4, 1244, 5015},
    {kQ3_K, 1312, 4918},   {kIQ3_S, 5847, 8840},   {kIQ3_XXS, 4232, 8356}, {kQ2_K, 1218, 4831},   {kIQ2_S, 4455, 8450},
    {kIQ2_XS, 4438, 8433}, {kIQ2_XXS, 3942, 7767}, {kIQ1_M, 4492, 8003},   {kIQ1_S, 4330, 7323},  {kQ2_0, 1026, 4013},
    {kPQ2_0, 1078, 4070},  {kTQ2_0, 1000, 3968},   {kPTQ1_0, 2646, 5748},  {kQ1_0, 1136, 4473},
};

int64_t count_product(const TileKernel& kernel, int rows) {
  Activations x{kernel.format, kSpan, rows, nullptr};
  hwy::AlignedVector<std::byte> tile(kernel.tile_bytes(kSpan)), inputs(x.bytes());
  hwy::AlignedVector<float> sums(rows * kernel.rows);
  x.data = inputs.data();
  const auto multiply = [&] { kernel.multiply(tile.data(), x, sums.data(), tile.data()); };
  multiply();  // The first call of a library function takes a detour.
  return count_instructions(multiply);
}

TEST(Instructions, OfEachProductStayWithinTheirBudget) {
  if ((hwy::SupportedTargets() & HWY_AVX2) == 0) GTEST_SKIP() << "the processor has no AVX2";
  constexpr double kSlack = 0.06;
  hwy::SetSupportedTargetsForTest(HWY_AVX2);
  set_dot_extension_for_test(false);
  for (const auto& [type, one_row, eight_rows] : kBudgets) {
    const TileKernel kernel = find_tile_kernel(type).value();
    // A gain fails too, so that the budget follows it.
    EXPECT_NEAR(count_product(kernel, 1), one_row, kSlack * one_row) << type_info(type).name;
    EXPECT_NEAR(count_product(kernel, 8), eight_rows, kSlack * eight_rows) << type_info(type).name;
  }
  set_dot_extension_for_test(has_dot_extension());
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace
}  // namespace gallop::kernels
#endif
