#include "base/sockets.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace gallop {

void allow_rebinding(intptr_t socket) {
  constexpr int kOn = 1;
  setsockopt(static_cast<int>(socket), SOL_SOCKET, SO_REUSEADDR, &kOn, sizeof kOn);
}

std::optional<std::string> take_bind_error() {
  const int code = std::exchange(errno, 0);
  if (code != EADDRINUSE && code != EADDRNOTAVAIL && code != EACCES) return std::nullopt;
  return std::generic_category().message(code);
}

void remove_abandoned_socket(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  constexpr size_t kLongest = sizeof(address.sun_path) - 1;
  if (path.size() > kLongest) fail("{}: the path of a socket may have at most {} bytes", path, kLongest);
  std::error_code ignored;
  if (!std::filesystem::is_socket(path, ignored)) return;

  path.copy(address.sun_path, kLongest);
  const int probe = socket(AF_UNIX, SOCK_STREAM, 0);
  if (probe < 0) return;
  const bool abandoned =
      connect(probe, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0 && errno == ECONNREFUSED;
  close(probe);
  if (abandoned) std::filesystem::remove(path, ignored);
}

}  // namespace gallop
