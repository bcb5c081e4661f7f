#include "server/served_model.h"

#include <chrono>
#include <utility>

#include "base/version.h"
#include "sampling/sampler.h"
#include "server/json_io.h"

namespace gallop {

ServedModel::ServedModel(Engine& loaded, ModelOptions model_options)
    : engine(loaded),
      options(std::move(model_options)),
      chat_template(options.chat_template.value_or(engine.info().chat_template), engine.tokenizer()),
      template_variables(parse_object(options.template_variables, "--chat-template-kwargs")),
      loaded_at(unix_time()) {
  // Defaults that no request could use, such as a bias for an unknown token, are refused now.
  const Sampler trial(options.defaults.sampling, tokenizer(), {});
}

int64_t unix_time() { return std::chrono::system_clock::to_time_t(std::chrono::system_clock::now()); }

std::string build_info() { return std::format("gallop-{}", version()); }

}  // namespace gallop
