// The few functions that Highway keeps outside its headers. conda-forge's Windows library of them is for Microsoft's
// C++, which MinGW cannot link.
#include <hwy/aligned_allocator.h>
#include <hwy/targets.h>

#include <new>

namespace hwy {
namespace {

int64_t targets_for_test = 0;

// The features are those of the HWY_TARGET_STR_ macros. GCC also checks that the system saves the registers.
int64_t detect_targets() {
#define HAS(feature) __builtin_cpu_supports(feature)
  __builtin_cpu_init();
  if (!(HAS("x86-64-v3") && HAS("aes") && HAS("pclmul"))) return HWY_SSE2;
  const bool has_dl = HAS("x86-64-v4") && HAS("vpclmulqdq") && HAS("avx512vbmi") && HAS("avx512vbmi2") && HAS("vaes") &&
                      HAS("avx512vnni") && HAS("avx512bitalg") && HAS("avx512vpopcntdq") && HAS("gfni");
  return HWY_SSE2 | HWY_AVX2 | (has_dl ? HWY_AVX3_DL : 0);
}

}  // namespace

ChosenTarget& GetChosenTarget() {
  static ChosenTarget chosen;
  return chosen;
}

int64_t SupportedTargets() { return targets_for_test != 0 ? targets_for_test : detect_targets(); }

void SetSupportedTargetsForTest(int64_t targets) {
  targets_for_test = targets;
  GetChosenTarget().DeInit();
}

void* AllocateAlignedBytes(size_t bytes, AllocPtr /*custom*/, void* /*opaque*/) {
  return operator new(bytes, std::align_val_t{HWY_ALIGNMENT});
}

void FreeAlignedBytes(const void* start, FreePtr /*custom*/, void* /*opaque*/) {
  operator delete(const_cast<void*>(start), std::align_val_t{HWY_ALIGNMENT});
}

}  // namespace hwy
