#include "base/block_pool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

namespace gallop {
namespace {

TEST(BlockPool, CountsABlockUntilItsLastHolderLetsGo) {
  const BlockPool pool(100);
  SharedBlock first = pool.take();
  SharedBlock again = first;
  const SharedBlock copy = pool.copy_of(first.get());
  first.reset();
  EXPECT_EQ(pool.bytes_in_use(), 200);
  again.reset();
  EXPECT_EQ(pool.bytes_in_use(), 100);
}

TEST(BlockPool, ClearsABlockWhetherItWasKeptOrGivenBack) {
  const BlockPool pool((3 << 20) + 1);
  std::vector<SharedBlock> blocks(20);
  for (SharedBlock& block : blocks) *(block = pool.take()) = std::byte{1};
  std::ranges::fill(blocks, nullptr);
  for (SharedBlock& block : blocks) EXPECT_EQ(*(block = pool.take()), std::byte{0});
}

TEST(BlockPool, ABlockOutlivesItsPool) {
  const SharedBlock block = BlockPool(8).copy_of(std::vector(8, std::byte{7}).data());
  EXPECT_EQ(block.get()[7], std::byte{7});
}

}  // namespace
}  // namespace gallop
