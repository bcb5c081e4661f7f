#include "base/stop_signal.h"

#include <gtest/gtest.h>

#include <csignal>
#include <cstdlib>

namespace gallop {
namespace {

using testing::ExitedWithCode;

constexpr int kCarriedOn = 7;

void signal_while_awaited(int times) {
  await_stop_signal([times] {
    for (int sent = 0; sent < times; ++sent) std::raise(SIGTERM);
  });
  std::_Exit(kCarriedOn);
}

void signal_before_awaited() {
  exit_on_stop_signal();
  std::raise(SIGINT);
  std::_Exit(kCarriedOn);
}

TEST(StopSignalDeathTest, EndsTheWait) { EXPECT_EXIT(signal_while_awaited(1), ExitedWithCode(kCarriedOn), ""); }

TEST(StopSignalDeathTest, EndsTheProcessIfNobodyWaits) {
  EXPECT_EXIT(signal_before_awaited(), ExitedWithCode(EXIT_SUCCESS), "");
  EXPECT_EXIT(signal_while_awaited(2), ExitedWithCode(EXIT_SUCCESS), "");
}

}  // namespace
}  // namespace gallop
