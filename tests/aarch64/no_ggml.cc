#include "backend/ggml/ggml_runtime.h"
#include "base/error.h"

namespace gallop {

std::unique_ptr<Runtime> make_ggml_runtime(Program /*program*/, const RuntimeOptions& /*options*/,
                                           std::string_view /*device*/, int /*threads*/) {
  fail("this build has no ggml runtime");
}

}  // namespace gallop
