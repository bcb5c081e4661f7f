#include "base/sockets.h"

#include <winsock2.h>

#include <system_error>

#include "base/error.h"

namespace gallop {

// That is the default here, and SO_REUSEADDR would take a port from a running server.
void allow_rebinding(intptr_t /*socket*/) {}

std::optional<std::string> take_bind_error() {
  const int code = WSAGetLastError();
  WSASetLastError(0);
  if (code != WSAEADDRINUSE && code != WSAEADDRNOTAVAIL && code != WSAEACCES) return std::nullopt;
  return std::system_category().message(code);
}

void remove_abandoned_socket(const std::string& path) { fail("{}: on Windows, --host takes no socket file", path); }

}  // namespace gallop
