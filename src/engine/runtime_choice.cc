#include "engine/runtime_choice.h"

#include "backend/cpu/cpu_runtime.h"
#include "backend/ggml/ggml_runtime.h"
#include "base/log.h"

namespace gallop {

int thread_count(const EngineOptions& options) {
  return options.threads > 0 ? options.threads : default_thread_count();
}

std::unique_ptr<Runtime> make_runtime(Program program, const EngineOptions& options, int context_size, ThreadPool& pool,
                                      decltype(RuntimeOptions::on_op) on_op) {
  if (options.slots > kMaxPassRows) fail("there can be at most {} slots", kMaxPassRows);
  const RuntimeOptions chosen{options.slots,  context_size,     options.key_type,    options.value_type,
                              options.repack, std::move(on_op), options.lock_weights};
  auto runtime = options.uses_our_kernels()
                     ? make_cpu_runtime(std::move(program), chosen, pool)
                     : make_ggml_runtime(std::move(program), chosen, options.device, pool.size());
  for (const std::string& line : runtime->describe()) log::info("{}", line);
  return runtime;
}

}  // namespace gallop
