// What only the kernel can confirm.
#include <gtest/gtest.h>
#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <ranges>
#include <vector>

#include "base/block_pool.h"
#include "base/memory.h"
#include "base/thread_pool.h"

namespace gallop {
namespace {

constexpr size_t kMiB = 1 << 20;

bool is_mapped(void* page) {
  unsigned char resident = 0;
  return mincore(page, 1, &resident) == 0;
}

bool is_resident(void* page) {
  unsigned char resident = 0;
  return mincore(page, 1, &resident) == 0 && (resident & 1) != 0;
}

TEST(Memory, TakesUpRamOnlyWhereItIsTouched) {
  const Memory memory(1024 * kMiB);
  memory.data<char>()[0] = 1;
  EXPECT_TRUE(is_resident(memory.data()));
  EXPECT_FALSE(is_resident(memory.data() + 768 * kMiB));
}

TEST(Memory, BelongsToItsLastOwner) {
  void* start = nullptr;
  {
    Memory last;
    {
      Memory first(100);
      start = first.data();
      Memory second(std::move(first));
      last = std::move(second);
    }
    EXPECT_EQ(last.data(), start);
    EXPECT_TRUE(is_mapped(start));
  }
  EXPECT_FALSE(is_mapped(start));
}

TEST(BlockPool, GivesMostFreeBlocksBackToTheSystem) {
  const BlockPool pool(3 * kMiB);
  std::vector<SharedBlock> blocks(100);
  for (SharedBlock& block : blocks) *(block = pool.take()) = std::byte{1};
  const std::vector places(std::from_range, blocks | std::views::transform(&SharedBlock::get));
  std::ranges::fill(blocks, nullptr);
  EXPECT_LT(std::ranges::count_if(places, is_resident), 20);
}

TEST(ThreadPool, DefaultsToTheCoresThatItIsBoundTo) {
  std::jthread([] {
    cpu_set_t only{};
    CPU_SET(sched_getcpu(), &only);
    ASSERT_EQ(sched_setaffinity(0, sizeof only, &only), 0);
    EXPECT_EQ(default_thread_count(), 1);
  }).join();
}

}  // namespace
}  // namespace gallop
