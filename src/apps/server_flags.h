#pragma once

#include "apps/flag.h"
#include "apps/serve.h"

namespace gallop {

// Where the server listens, and which endpoints it has.
Flags server_flags(ServeOptions& options);
// Who may use it.
Flags access_flags(ServeOptions& options);

}  // namespace gallop
