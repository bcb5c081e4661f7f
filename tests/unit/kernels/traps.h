#pragma once

#include <cstdint>
#include <functional>

// What the processor's traps let a test do on x86-64.
namespace gallop::kernels {

// From now on, a processor without AVX-VNNI carries out its vpdpbusd in a signal handler.
void emulate_avx_vnni();

// Runs `work` one instruction at a time.
int64_t count_instructions(const std::function<void()>& work);

}  // namespace gallop::kernels
