#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace gallop {

// Lets a socket take a port on which a closed server's connections linger, but none on which another listens.
void allow_rebinding(intptr_t socket);

// Why this thread's last call to bind a socket failed, if it is a reason that a user can mend. Reading it clears it.
std::optional<std::string> take_bind_error();

// Removes the socket file that a killed server left at `path`. One that is in use, or any other file, stays. Throws an
// Error if there can be no socket at that path.
void remove_abandoned_socket(const std::string& path);

}  // namespace gallop
