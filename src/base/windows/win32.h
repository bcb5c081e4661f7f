#pragma once

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <memory>
#include <system_error>

namespace gallop::os {

struct HandleCloser {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using OwnedHandle = std::unique_ptr<void, HandleCloser>;

// Null if the call that returned `handle` failed, which Windows says in two ways.
inline OwnedHandle own(HANDLE handle) { return OwnedHandle(handle == INVALID_HANDLE_VALUE ? nullptr : handle); }

inline std::error_code last_error() { return {static_cast<int>(GetLastError()), std::system_category()}; }

inline OwnedHandle process_token(DWORD access) {
  HANDLE token = nullptr;
  OpenProcessToken(GetCurrentProcess(), access, &token);
  return own(token);
}

}  // namespace gallop::os
