#pragma once

#include "apps/flag.h"
#include "apps/serve.h"

namespace gallop {

// Takes a type of --spec-type, or the name under which a source reports. Throws an Error for any other.
DraftSource draft_source_named(const std::string& name);

// Every flag of `gallop serve`. They write to `options`, which must outlive them.
Flags serve_flags(ServeOptions& options);

}  // namespace gallop
