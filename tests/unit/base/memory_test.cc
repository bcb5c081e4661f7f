#include "base/memory.h"

#include <gmock/gmock.h>
#include <sys/mman.h>

#include <algorithm>
#include <span>

#include "base/error.h"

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

TEST(Memory, IsZeroedAlignedAndWritableToItsEnd) {
  for (const size_t size : {size_t{0}, size_t{1}, size_t{4096}, kMiB / 2 - 1, kMiB / 2, 2 * kMiB, 2 * kMiB + 1}) {
    const Memory memory(size);
    const std::span bytes(memory.data<char>(), size);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(bytes.data()) % 4096, 0) << size;
    EXPECT_EQ(std::ranges::count(bytes, 0), size);
    std::ranges::fill(bytes, 1);
  }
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

TEST(Memory, NamesASizeThatCannotBeHad) {
  EXPECT_THAT([] { return Memory(size_t{1} << 60); },
              testing::ThrowsMessage<Error>("cannot reserve 1073741824.00 GiB of memory"));
}

TEST(Memory, RefusesASizeThatRoundingWouldWrap) { EXPECT_THROW(Memory{SIZE_MAX}, Error); }

TEST(Rounding, GoesUpToWholeSteps) {
  EXPECT_EQ(divide_up(0, 8), 0);
  EXPECT_EQ(divide_up(8, 8), 1);
  EXPECT_EQ(divide_up(9, 8), 2);
  EXPECT_EQ(round_up(1, 6), 6);
  EXPECT_EQ(round_up(12, 6), 12);
}

}  // namespace
}  // namespace gallop
