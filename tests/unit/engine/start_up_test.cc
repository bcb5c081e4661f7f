// The memory plan and the self-check.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "engine/fakes.h"
#include "engine/memory_plan.h"
#include "engine/self_check.h"

namespace gallop {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr size_t kGiB = size_t{1} << 30;
constexpr int kTrained = 262144;
constexpr Footprint k27B = {
    .weights = 15 * kGiB, .buffers = kGiB / 3, .token = 65536, .state = 150 << 20, .tape = 200 << 20};

MemoryPlan plan_27b(const EngineOptions& options, size_t gib) {
  return plan_memory(options, kTrained, k27B, {}, gib * kGiB);
}

TEST(MemoryPlan, TakesTheDefaultsWhereTheyFit) {
  const MemoryPlan plan = plan_27b({}, 64);
  EXPECT_EQ(plan.context, kTrained);
  EXPECT_EQ(plan.cache.spare_bytes, 8 * kGiB);
}

TEST(MemoryPlan, ShrinksOnlyWhatWasLeftUnset) {
  for (size_t gib = 20; gib < 42; ++gib) {
    const MemoryPlan plan = plan_27b({}, gib);
    EXPECT_LE(plan.bytes, (gib - 1) * kGiB);
    EXPECT_GT(plan.bytes, (gib - 1.1) * kGiB);
    EXPECT_GE(plan.context, 4096);
    EXPECT_GE(plan.cache.spare_bytes, 8 * k27B.state);
  }
  EXPECT_EQ(plan_27b({.context_size = 70000}, 24).context, 70000);
  EXPECT_EQ(plan_27b({.cache = {.ram_mib = 4096}}, 24).cache.spare_bytes, 4 * kGiB);
}

TEST(MemoryPlan, LeavesASlotItsCheckpointsWithoutCacheRam) {
  EXPECT_EQ(plan_27b({.context_size = 8192, .slots = 1, .cache = {.ram_mib = 0}}, 32).cache.spare_bytes,
            32 * k27B.state);
  const MemoryPlan plan = plan_27b({.context_size = 8192, .slots = 2, .cache = {.ram_mib = 0, .checkpoints = 3}}, 32);
  EXPECT_EQ(plan.cache.spare_bytes, 6 * k27B.state);
  EXPECT_EQ(plan.cache.checkpoints, 6);
}

TEST(MemoryPlan, RefusesWhatCannotFitAndSaysWhatToChange) {
  EXPECT_THAT([] { plan_27b({.context_size = kTrained}, 24); }, ThrowsMessage<Error>(HasSubstr("Lower -c")));
  EXPECT_EQ(plan_27b({.context_size = kTrained, .fit = {.enabled = false}}, 24).context, kTrained);
}

TEST(MemoryPlan, DoesNotCountExpertsThatStayInTheFile) {
  const Footprint mixture = {.weights = 2 * kGiB, .experts = 30 * kGiB, .token = 20480};
  EXPECT_EQ(plan_memory({}, kTrained, mixture, {}, 16 * kGiB).context, kTrained);
}

// Spoils the logits of a runtime's passes, from one of them on.
class Spoiled final : public Runtime {
 public:
  Spoiled(int first_pass, std::function<void(std::span<float>)> spoil)
      : passes_(-first_pass), spoil_(std::move(spoil)) {}

  bool takes_forks() const override { return true; }
  std::vector<std::string> describe() const override { return {}; }
  void commit(int sequence, std::span<const int> path) override { sound_.commit(sequence, path); }
  int truncate(int sequence, int length) override { return sound_.truncate(sequence, length); }
  const SnapshotMemory& memory() const override { return sound_.memory(); }
  Snapshot save(int sequence) override { return sound_.save(sequence); }
  void restore(int sequence, const Snapshot& snapshot) override { sound_.restore(sequence, snapshot); }

  Logits verify(std::span<const Branch> branches) override {
    const Logits logits = sound_.verify(branches);
    logits_.assign_range(logits.values.on_host());
    if (passes_++ >= 0) std::ranges::for_each(std::span(logits_) | std::views::chunk(logits.vocabulary), spoil_);
    return {logits_, logits.vocabulary};
  }

 private:
  int passes_;
  std::function<void(std::span<float>)> spoil_;
  double clock_ = 0;
  FakeRuntime sound_{1, 64, clock_};
  std::vector<float> logits_;
};

TEST(SelfCheck, CatchesEachKindOfGarbage) {
  const auto check = [](Spoiled runtime) {
    Spoiled reference(0, [](auto) {});
    check_runtime(runtime, kFakeVocabulary, &reference);
  };
  const auto reverse = [](std::span<float> row) { std::ranges::reverse(row); };
  EXPECT_NO_THROW(check({0, [](std::span<float> row) { row[0] += 0.1F; }}));
  EXPECT_THAT([&] { check({0, [](std::span<float> row) { row[3] = NAN; }}); },
              ThrowsMessage<Error>(HasSubstr("not finite")));
  EXPECT_THAT([&] { check({1, reverse}); }, ThrowsMessage<Error>(HasSubstr("from one pass to the next")));
  EXPECT_THAT([&] { check({0, reverse}); }, ThrowsMessage<Error>(HasSubstr("not those of the CPU")));
  auto shifting = [by = 0](std::span<float> row) mutable { std::ranges::rotate(row, row.begin() + (by += 10)); };
  EXPECT_THAT([&] { check({2, std::ref(shifting)}); }, ThrowsMessage<Error>(HasSubstr("wide passes")));
}

}  // namespace
}  // namespace gallop
