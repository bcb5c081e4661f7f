// libFuzzer's entry points. GALLOP_FUZZ_TARGET names the target, whose seeds are added to the folder
// GALLOP_FUZZ_CORPUS.
#include <cstdint>
#include <cstdlib>
#include <fstream>

#include "../targets.h"

namespace {

const gallop::fuzz::Target* chosen = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* const name = std::getenv("GALLOP_FUZZ_TARGET");
  chosen = &gallop::fuzz::find_target(name != nullptr ? name : "");
  if (const char* const corpus = std::getenv("GALLOP_FUZZ_CORPUS")) {
    for (int number = 0; const std::string& seed : chosen->seeds()) {
      std::ofstream(std::filesystem::path(corpus) / ("seed-" + std::to_string(number++)), std::ios::binary) << seed;
    }
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  gallop::fuzz::try_input(*chosen, {reinterpret_cast<const char*>(data), size});
  return 0;
}
