#include "base/memory.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <span>

#include "base/error.h"

namespace gallop {
namespace {

constexpr size_t kMiB = 1 << 20;

TEST(Memory, IsZeroedAlignedAndWritableToItsEnd) {
  for (const size_t size : {size_t{0}, size_t{1}, size_t{4096}, kMiB / 2 - 1, kMiB / 2, 2 * kMiB, 2 * kMiB + 1}) {
    const Memory memory(size);
    const std::span bytes(memory.data<char>(), size);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(bytes.data()) % 4096, 0) << size;
    EXPECT_EQ(std::ranges::count(bytes, 0), size);
    std::ranges::fill(bytes, 1);
  }
}

TEST(Memory, IsZeroedForWholeUseToo) {
  const Memory memory(3 * kMiB, Memory::Use::kWhole);
  EXPECT_EQ(std::ranges::count(std::span(memory.data<char>(), 3 * kMiB), 0), 3 * kMiB);
}

TEST(Memory, KnowsHowMuchTheMachineHas) { EXPECT_GT(usable_memory(), 100 * kMiB); }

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
