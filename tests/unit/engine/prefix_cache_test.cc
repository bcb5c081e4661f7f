#include "engine/cache/prefix_cache.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <ranges>

#include "engine/cache/marks.h"

namespace gallop {
namespace {

using testing::ElementsAre;

constexpr size_t kFakeStateBytes = 1 << 20;

std::vector<Token> counting_from(Token first, int length) {
  return {std::from_range, std::views::iota(first, first + length)};
}

class Eviction : public testing::Test {
 protected:
  static constexpr int kRoom = 12;

  void add(Token first, int length, bool lasting = false) {
    ASSERT_TRUE(cache_.make_room(1));
    cache_.add(std::make_shared<const Checkpoint>(0, counting_from(first, length),
                                                  std::vector<Snapshot>{{length, {}, memory_.states.take()}}),
               lasting);
    ASSERT_LE(memory_.states.bytes_in_use(), kRoom * kFakeStateBytes);
  }
  int usable(Token first, int length) const { return cache_.find({0, counting_from(first, length)}).usable; }

  SnapshotMemory memory_{"", BlockPool(1), BlockPool(kFakeStateBytes)};
  PrefixCache cache_{{&memory_}, {1 << 30, kRoom * kFakeStateBytes}};
};

TEST_F(Eviction, KeepsTheSystemTurnTheLastTurnsAndASpreadOfTheRest) {
  constexpr int kSystem = 3000;
  constexpr int kTurn = 300;
  constexpr int kEnd = kSystem + 100 * kTurn;
  add(0, kSystem, true);
  for (int length = kSystem + kTurn; length <= kEnd; length += kTurn) {
    cache_.tick();
    ASSERT_EQ(usable(0, length), length - kTurn);
    add(0, length);
    cache_.tick();
    add(length, 100);  // A side request.
  }
  EXPECT_EQ(usable(0, kSystem + 1), kSystem);
  // An edit costs a bounded multiple of the text after it, which must be read again in any case.
  for (int back = kTurn; back < kEnd - kSystem; back += kTurn)
    EXPECT_GE(usable(0, kEnd - back), kEnd - 5 * back) << back;
}

TEST_F(Eviction, AnAbandonedConversationGivesWay) {
  for (int turn = 1; turn <= kRoom; ++turn) add(0, 1000 * turn);
  for (int turn = 1; turn <= 200; ++turn) {
    cache_.tick();
    add(1, 500 * turn);
  }
  EXPECT_LE(cache_.prefixes({0, counting_from(0, 1000 * kRoom)}).size(), 1);
}

TEST(Marks, FallAtTheFirstMessageAndTheLastOnes) {
  const std::vector starts = {500, 600, 700, 800, 900, 1000, 1100};
  EXPECT_THAT(checkpoint_marks({1102, starts}, 8192), ElementsAre(500, 800, 900, 1000, 1100));
  EXPECT_THAT(checkpoint_marks({1100, starts, 995, 995}, 8192), ElementsAre(1099));
}

TEST(Marks, FallWhereThePromptPartsAndThroughALongMessage) {
  EXPECT_THAT(checkpoint_marks({3000, {}, 0, 450}, 1000), ElementsAre(450, 1450, 2450, 2992));
  EXPECT_THAT(checkpoint_marks({20}, 1000), ElementsAre());
}

TEST(Marks, AMessageStartsAfterTheLineOfItsRole) {
  const Tokenizer qwen(Gguf(GALLOP_ROOT "/.cache/llama.cpp/models/ggml-vocab-qwen35.gguf"));
  const std::string first = "<|im_start|>system\nBe brief.\n<|im_end|>\n<|im_start|>user\n";
  const std::string second = first + "Hello<|im_end|>\n<|im_start|>assistant\n";
  EXPECT_THAT(message_starts(qwen.encode(second + "<think>\n\n</think>\n\n"), qwen),
              ElementsAre(qwen.encode(first).size(), qwen.encode(second).size()));
}

}  // namespace
}  // namespace gallop
