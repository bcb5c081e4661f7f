// Stands in for backend/ggml/ in a build that has only our own kernels.
#include "backend/ggml/ggml_runtime.h"
#include "base/error.h"

namespace gallop {

void connect_workers(std::span<const std::string> /*endpoints*/) {}

DevicePtr open_device(std::string_view /*name*/, int /*threads*/) { fail("this build has no devices"); }

std::vector<std::string> find_objections(const DevicePtr& /*device*/, const Program& /*program*/,
                                         const RuntimeOptions& /*options*/) {
  return {};
}

std::unique_ptr<Runtime> ggml::make_runtime(Program /*program*/, const Placement& /*placement*/,
                                            const RuntimeOptions& /*options*/, ThreadPool& /*pool*/,
                                            std::vector<std::string> /*notes*/) {
  fail("this build has no devices");
}

}  // namespace gallop
