#include "base/thread_pool.h"

#include <gmock/gmock.h>

#include <latch>
#include <random>
#include <set>

#include "base/error.h"

namespace gallop {
namespace {

using testing::AnyOf;
using testing::Each;
using testing::ThrowsMessage;

class ThreadPoolTest : public testing::TestWithParam<int> {
 protected:
  ThreadPool pool{GetParam()};
};

TEST_P(ThreadPoolTest, RunsEveryTaskOnceInEachRound) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    std::vector<int> calls(random() % (4 * pool.size()));
    pool.for_each(static_cast<int>(calls.size()), [&](int task) { ++std::atomic_ref(calls.at(task)); });
    ASSERT_THAT(calls, Each(1)) << "in round " << round;
  }
}

// No task ends before all have begun, so each thread has to take exactly one.
TEST_P(ThreadPoolTest, RunsTasksSideBySideOnNumberedThreads) {
  std::latch all_begun(pool.size());
  std::vector<std::thread::id> threads(pool.size());
  pool.for_each(pool.size(), [&](int /*task*/, int thread) {
    all_begun.arrive_and_wait();
    threads.at(thread) = std::this_thread::get_id();
  });
  EXPECT_EQ(threads.front(), std::this_thread::get_id());
  EXPECT_THAT(threads, Each(testing::Ne(std::thread::id())));
  EXPECT_EQ(std::set(threads.begin(), threads.end()).size(), threads.size());
}

TEST_P(ThreadPoolTest, RethrowsOneFailureAndWorksOn) {
  const auto fail_twice = [](int task) {
    if (task == 3 || task == 98) fail("task {}", task);
  };
  EXPECT_THAT([&] { pool.for_each(100, fail_twice); }, ThrowsMessage<Error>(AnyOf("task 3", "task 98")));

  std::atomic<int> calls = 0;
  pool.for_each(100, [&](int /*task*/) { ++calls; });
  EXPECT_EQ(calls, 100);
  EXPECT_THAT([&] { pool.for_each(100, [](int /*task*/) { fail("again"); }); }, ThrowsMessage<Error>("again"));
}

// The last pool has more threads than the machine has cores.
INSTANTIATE_TEST_SUITE_P(Threads, ThreadPoolTest,
                         testing::Values(1, 2, 3, 2 * std::thread::hardware_concurrency() + 12));

// The caller stays in its first task until the worker has done more than its own half.
TEST(ThreadPool, ThreadsTakeOverMostOfTheRunOfOneThatIsBusy) {
  constexpr int kTasks = 60;
  constexpr int kTakenOver = 50;
  ThreadPool pool(2);
  std::latch most_done(kTakenOver);
  std::atomic<int> taken_by_worker = 0;
  pool.for_each(kTasks, [&](int /*task*/, int thread) {
    if (thread == 0) return most_done.wait();
    if (++taken_by_worker <= kTakenOver) most_done.count_down();
  });
  EXPECT_GE(taken_by_worker, kTakenOver);
}

TEST(ThreadPool, DefaultsToAtMostOneThreadForEachCore) {
  EXPECT_GE(default_thread_count(), 1);
  EXPECT_LE(default_thread_count(), std::thread::hardware_concurrency());
}

TEST(ThreadPool, DefaultsToTheTightestQuota) {
  EXPECT_EQ(threads_within(8, {{"max 100000", "-1 100000", " ", "100000 0", "1600000 100000"}}), 8);
  EXPECT_EQ(threads_within(8, {{"max 100000", "250000 100000", "400000 100000"}}), 3);
  EXPECT_EQ(threads_within(8, {{"5000 100000"}}), 1);
}

}  // namespace
}  // namespace gallop
