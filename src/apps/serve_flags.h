#pragma once

#include <vector>

#include "apps/flag.h"
#include "apps/serve.h"

namespace gallop {

// Every flag of `gallop serve`. They write to `options`, which must outlive them.
std::vector<Flag> serve_flags(ServeOptions& options);

}  // namespace gallop
