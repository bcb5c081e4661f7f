#include "base/stack.h"

#include <cstdint>

#include "base/os.h"

namespace gallop {

bool stack_runs_low() {
  thread_local const std::span<const std::byte> stack = os::own_stack();
  return reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) <
         reinterpret_cast<uintptr_t>(stack.data()) + stack.size() / 4;
}

}  // namespace gallop
