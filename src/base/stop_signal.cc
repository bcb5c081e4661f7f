#include "base/stop_signal.h"

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <thread>

namespace gallop {
namespace {

std::atomic<bool> awaited = false;

void on_signal(int /*signal*/) {
  if (!awaited.exchange(false)) exit_at_once();
}

}  // namespace

void exit_on_stop_signal() {
  std::signal(SIGINT, on_signal);
  std::signal(SIGTERM, on_signal);
}

void await_stop_signal(const std::function<void()>& ready) {
  awaited = true;
  exit_on_stop_signal();
  ready();
  // Polled, because a signal handler may not notify a waiter.
  while (awaited) std::this_thread::sleep_for(std::chrono::milliseconds(100));
}

void exit_at_once() { std::_Exit(EXIT_SUCCESS); }

}  // namespace gallop
