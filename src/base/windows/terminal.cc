#include "base/terminal.h"

#include <fcntl.h>
#include <io.h>

#include <algorithm>
#include <array>
#include <span>
#include <thread>

#include "base/windows/win32.h"

namespace gallop {
namespace {

HANDLE handle_of(std::FILE* stream) { return reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(stream))); }

std::string to_utf8(std::wstring_view wide) {
  std::string text(3 * wide.size(), '\0');
  text.resize(WideCharToMultiByte(CP_UTF8, 0, wide.data(), wide.size(), text.data(), text.size(), nullptr, nullptr));
  return text;
}

}  // namespace

void prepare_standard_streams() {
  SetConsoleOutputCP(CP_UTF8);
  for (std::FILE* const stream : {stdin, stdout, stderr}) {
    DWORD mode = 0;
    if (!GetConsoleMode(handle_of(stream), &mode)) {
      _setmode(_fileno(stream), _O_BINARY);
    } else if (stream != stdin) {
      SetConsoleMode(handle_of(stream), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    }
  }
}

// isatty would also say so of NUL.
bool is_terminal(std::FILE* stream) {
  DWORD mode = 0;
  return GetConsoleMode(handle_of(stream), &mode);
}

// The console edits the line. It gives text past ASCII only as UTF-16.
std::optional<std::string> read_line(const std::string& prompt) {
  constexpr wchar_t kControlZ = 26;
  std::fputs(prompt.c_str(), stdout);
  std::fflush(stdout);
  std::wstring line;
  while (!line.ends_with(L'\n')) {
    std::array<wchar_t, 8192> piece;
    DWORD count = 0;
    if (!ReadConsoleW(handle_of(stdin), piece.data(), piece.size(), &count, nullptr) || count == 0) return std::nullopt;
    line.append(piece.data(), count);
  }
  if (line.front() == kControlZ) return std::nullopt;
  return to_utf8(line.erase(line.find_last_not_of(L"\r\n") + 1));
}

// The console keeps its own.
void add_to_history(const std::string& /*text*/) {}

// Releasing a key counts as input too, so it takes a look at the events.
bool input_arrives_within(std::chrono::milliseconds patience) {
  std::this_thread::sleep_for(patience);
  std::array<INPUT_RECORD, 16> events;
  DWORD count = 0;
  PeekConsoleInputW(handle_of(stdin), events.data(), events.size(), &count);
  return std::ranges::any_of(std::span(events).first(count), [](const INPUT_RECORD& event) {
    return event.EventType == KEY_EVENT && event.Event.KeyEvent.bKeyDown;
  });
}

}  // namespace gallop
