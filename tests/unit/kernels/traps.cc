#include "kernels/traps.h"

#if defined(__x86_64__) && defined(__linux__)
#include <ucontext.h>
#include <x86intrin.h>

#include <algorithm>
#include <atomic>
#include <csignal>

namespace gallop::kernels {
namespace {

void handle(int signal, void (*handler)(int, siginfo_t*, void*)) {
  struct sigaction action{};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO;
  sigaction(signal, &action, nullptr);
}

// The standard form of XSAVE, in which a handler gets the registers.
struct SavedRegisters {
  static constexpr uint64_t kHasHighHalves = 4;

  uint8_t before[160];
  uint32_t low[16][4];
  uint8_t between[96];
  uint64_t parts;
  uint8_t after[56];
  uint32_t high[16][4];

  uint32_t& lane(int ymm, int index) { return (index < 4 ? low : high)[ymm][index % 4]; }
};

// Takes VEX.256.66.0F38.W0 50 /r with three registers. Any other instruction traps again, and ends the program.
void run_vpdpbusd(int signal, siginfo_t* info, void* context) {
  mcontext_t& machine = static_cast<ucontext_t*>(context)->uc_mcontext;
  const auto* code = static_cast<const uint8_t*>(info->si_addr);
  if (code[0] != 0xC4 || (code[1] & 0x1F) != 2 || (code[2] & 0x87) != 5 || code[3] != 0x50 || code[4] < 0xC0) {
    std::signal(signal, SIG_DFL);
    return;
  }
  const int sums = (~code[1] >> 4 & 8) | (code[4] >> 3 & 7);
  const int unsigned_bytes = ~code[2] >> 3 & 15;
  const int signed_bytes = (~code[1] >> 2 & 8) | (code[4] & 7);
  auto& saved = *reinterpret_cast<SavedRegisters*>(machine.fpregs);
  if ((saved.parts & SavedRegisters::kHasHighHalves) == 0) {
    for (auto& half : saved.high) std::ranges::fill(half, 0);
    saved.parts |= SavedRegisters::kHasHighHalves;
  }
  for (int i = 0; i < 8; ++i) {
    const uint32_t a = saved.lane(unsigned_bytes, i), b = saved.lane(signed_bytes, i);
    for (int bit = 0; bit < 32; bit += 8) {
      saved.lane(sums, i) += static_cast<uint8_t>(a >> bit) * static_cast<int8_t>(b >> bit);
    }
  }
  machine.gregs[REG_RIP] += 5;
}

std::atomic<int64_t> steps_taken = 0;

[[gnu::noinline]] void toggle_trap_flag() { __writeeflags(__readeflags() ^ 0x100); }

}  // namespace

void emulate_avx_vnni() { handle(SIGILL, run_vpdpbusd); }

int64_t count_instructions(const std::function<void()>& work) {
  handle(SIGTRAP, [](int, siginfo_t*, void*) { ++steps_taken; });
  steps_taken = 0;
  toggle_trap_flag();
  work();
  toggle_trap_flag();
  return steps_taken;
}

}  // namespace gallop::kernels
#endif
