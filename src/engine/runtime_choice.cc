#include "engine/runtime_choice.h"

#include "base/log.h"

namespace gallop {

int thread_count(const EngineOptions& options) {
  return options.threads > 0 ? options.threads : default_thread_count();
}

std::unique_ptr<Runtime> make_runtime(Program program, const EngineOptions& options, const Deployment& deployment,
                                      ThreadPool& pool, decltype(RuntimeOptions::on_op) on_op) {
  RuntimeOptions chosen = runtime_options(options);
  chosen.context = deployment.memory.context;
  chosen.on_op = std::move(on_op);
  auto runtime = make_placed_runtime(std::move(program), deployment.target, chosen, pool);
  for (const std::string& line : runtime->describe()) log::info("{}", line);
  return runtime;
}

}  // namespace gallop
