#include "base/process.h"

#include <csignal>

#include "base/os.h"
#include "base/windows/win32.h"

namespace gallop {
namespace {

// Runs on a thread of its own. The C library turns Ctrl-C into SIGINT.
BOOL WINAPI on_console_event(DWORD event) {
  if (event != CTRL_BREAK_EVENT && event != CTRL_CLOSE_EVENT && event != CTRL_SHUTDOWN_EVENT) return FALSE;
  std::raise(SIGTERM);
  // After the other two, Windows ends the process when this returns, or else in a few seconds.
  if (event != CTRL_BREAK_EVENT) Sleep(INFINITE);
  return TRUE;
}

}  // namespace

std::optional<std::string> home_folder() { return environment_variable("USERPROFILE"); }

void os::route_stop_requests() { SetConsoleCtrlHandler(on_console_event, TRUE); }

}  // namespace gallop
