#pragma once

#include <string>

namespace gallop {

// Removes the socket file that a killed server left at `path`. One that is in use, or any other file, stays. Throws an
// Error if the path is too long for a socket.
void remove_abandoned_socket(const std::string& path);

}  // namespace gallop
