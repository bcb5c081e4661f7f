#include "base/processor.h"

#include <sys/auxv.h>

namespace gallop {

bool has_dot_extension() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avxvnni");
#else
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
}

}  // namespace gallop
