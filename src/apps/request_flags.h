#pragma once

#include "apps/flag.h"
#include "apps/serve.h"

// The flags that say what a request gets for the fields that it leaves out.
namespace gallop {

Flags sampling_flags(ServeOptions& options);
Flags chat_flags(ModelOptions& options);
Flags reasoning_flags(ReasoningDefaults& options);

}  // namespace gallop
