#pragma once

#include <functional>

// A stop signal is SIGINT or SIGTERM.
namespace gallop {

// From now on a stop signal ends the process at once and with success, unless `await_stop_signal` takes it.
void exit_on_stop_signal();

// Calls `ready`, then returns at the first stop signal since just before that call. A second one ends the process.
void await_stop_signal(const std::function<void()>& ready);

// While one lives, SIGINT only springs it.
class InterruptTrap {
 public:
  InterruptTrap();
  InterruptTrap(const InterruptTrap&) = delete;
  InterruptTrap& operator=(const InterruptTrap&) = delete;
  ~InterruptTrap();

  bool sprung() const;

 private:
  void (*earlier_handler_)(int);
};

// Ends the process with success, without unwinding, for when threads remain that cannot be joined.
[[noreturn]] void exit_at_once();

}  // namespace gallop
