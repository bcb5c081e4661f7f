#include "base/unix_socket.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "base/error.h"

namespace gallop {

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
