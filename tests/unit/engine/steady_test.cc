// Counts that guard the speed without a clock, on the tiny trained hybrid with its drafters.
#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <new>

#include "backend/cpu/projection.h"
#include "engine/decoder.h"
#include "engine/trained_hybrid.h"

namespace {
std::atomic<int64_t> allocations = 0;
}  // namespace

// The sanitisers bring their own.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
void* operator new(size_t bytes) {
  ++allocations;
  return std::malloc(bytes);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }
#endif

namespace gallop {
namespace {

class Steady : public testing::TestWithParam<const char*>, protected TrainedHybrid {
 protected:
  Steady() : TrainedHybrid({.draft_model = GetParam(), .threads = 2}) {}

  void start(float temperature) {
    decoder_.truncate(slot_, slot_.observed = 0);
    const Request request{tokenizer_.encode("abcdefghijkl"), {.temperature = temperature, .ignore_eos = true}, 600};
    slot_.job = make_job(request, speculator_);
  }
  void step() { decoder_.step({{&slot_}}, kMaxDrafts); }

  size_t bytes_for_a_pass(int rows) {
    const size_t before = cpu::weight_bytes_read();
    runtime_->verify({{Branch{0, std::vector<Token>(rows, 1), true}}});
    runtime_->truncate(0, 0);
    return cpu::weight_bytes_read() - before;
  }

  size_t model_bytes_ = bytes_for_a_pass(1);
  // Its clock runs as if only reading weights took time.
  Speculator speculator_{load_sources(), CostCurve({{{1, 100}, {12, 100}}}), true, [this, calls = 0]() mutable {
                           return 0.01 * ++calls + 100.0 * cpu::weight_bytes_read() / model_bytes_;
                         }};
  Decoder decoder_{*runtime_, speculator_, tokenizer_.size()};
  Slot slot_;
};

// Buffers that grow with the reply double now and then, so a few steps do allocate.
TEST_P(Steady, MostStepsAllocateNothing) {
  if (allocations == 0) GTEST_SKIP() << "a sanitiser's allocator does not count";
  for (const float temperature : {0.0F, 0.8F}) {
    for (start(temperature); !slot_.job->ended();) step();
    int steps = 0;
    int allocating = 0;
    for (start(temperature); !slot_.job->ended(); ++steps) {
      const int64_t before = allocations;
      step();
      allocating += allocations > before ? 1 : 0;
    }
    EXPECT_GT(slot_.job->stats().accepted(), 0);
    EXPECT_LT(allocating, steps / 3) << "at temperature " << temperature;
  }
}

TEST_P(Steady, APassHasFewBarriers) {
  const int64_t before = pool_.rounds();
  runtime_->verify({{Branch{0, std::vector<Token>(4, 1), true}}});
  const auto layers = std::ssize(program_.layer_outputs);
  EXPECT_GE(pool_.rounds() - before, layers);
  EXPECT_LE(pool_.rounds() - before, 10 * layers + 3);
}

TEST_P(Steady, AWidePassReadsTheWeightsOnce) {
  EXPECT_EQ(bytes_for_a_pass(64), model_bytes_);
  EXPECT_LT(model_bytes_, std::filesystem::file_size(kHybridFile));
}

// For 600 tokens. The counts differ only with the instruction set, and the limits leave a fifth for that.
TEST_P(Steady, AFixedReplyTakesFewPassesAndBytes) {
  const auto [most_passes, most_readings] = *GetParam() == '\0' ? std::pair(420, 590UZ) : std::pair(105, 175UZ);
  const size_t before = cpu::weight_bytes_read();
  int passes = 0;
  for (start(0); !slot_.job->ended(); ++passes) step();
  EXPECT_LE(passes, most_passes);
  // The drafters' weights count too.
  EXPECT_LE((cpu::weight_bytes_read() - before) / model_bytes_, most_readings);
}

INSTANTIATE_TEST_SUITE_P(, Steady, testing::Values("", kHybridDflashFile),
                         [](const auto& each) { return each.index == 0 ? "Mtp" : "Dflash"; });

}  // namespace
}  // namespace gallop
