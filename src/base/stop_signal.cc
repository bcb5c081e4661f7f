#include "base/stop_signal.h"

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "base/os.h"

namespace gallop {
namespace {

std::atomic<bool> awaited = false;
std::atomic<bool> interrupted = false;

// Each handler installs itself again, since Windows forgets one that has run.
void on_interrupt(int signal) {
  std::signal(signal, on_interrupt);
  interrupted = true;
}

void on_signal(int signal) {
  std::signal(signal, on_signal);
  if (!awaited.exchange(false)) exit_at_once();
}

}  // namespace

void exit_on_stop_signal() {
  std::signal(SIGINT, on_signal);
  std::signal(SIGTERM, on_signal);
  os::route_stop_requests();
}

void await_stop_signal(const std::function<void()>& ready) {
  awaited = true;
  exit_on_stop_signal();
  ready();
  // Polled, because a signal handler may not notify a waiter.
  while (awaited) std::this_thread::sleep_for(std::chrono::milliseconds(100));
}

InterruptTrap::InterruptTrap() : earlier_handler_(std::signal(SIGINT, on_interrupt)) {}

InterruptTrap::~InterruptTrap() {
  std::signal(SIGINT, earlier_handler_);
  interrupted = false;
}

bool InterruptTrap::sprung() const { return interrupted; }  // NOLINT(readability-convert-member-functions-to-static)

void exit_at_once() { std::_Exit(EXIT_SUCCESS); }

}  // namespace gallop
