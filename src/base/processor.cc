#include "base/processor.h"

namespace gallop {

// An ARM processor does not say, so there the system's folder asks the system.
#ifdef __x86_64__
bool has_dot_extension() { return __builtin_cpu_supports("avxvnni"); }
#endif

}  // namespace gallop
