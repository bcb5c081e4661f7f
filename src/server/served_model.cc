#include "server/served_model.h"

#include <chrono>
#include <utility>

#include "base/log.h"
#include "base/version.h"
#include "sampling/sampler.h"
#include "server/json_io.h"
#include "server/request_fields.h"

namespace gallop {
namespace {

LoopGuard loop_guard_of(const ReasoningDefaults::LoopGuard& given) {
  using enum LoopGuard::Mode;
  const LoopGuard guard{.mode = one_of<LoopGuard::Mode>(given.action, "--reasoning-loop-guard",
                                                        {{"force-close", kForceClose}, {"stop", kStop}, {"off", kOff}}),
                        .min_tokens = given.min_tokens,
                        .window = given.window,
                        .max_period = given.max_period,
                        .min_coverage = given.min_coverage,
                        .check_interval = given.check_interval,
                        .interventions = given.interventions};
  guard.validate();
  return guard;
}

ChatRequest chat_defaults_of(const ModelOptions& options) {
  const RequestDefaults& defaults = options.defaults;
  const ReasoningDefaults& reasoning = defaults.reasoning;
  ChatRequest request{.grammar = defaults.grammar,
                      .reasoning = {.enabled = reasoning.enabled,
                                    .effort = reasoning.effort,
                                    .preserve = reasoning.preserve,
                                    .format = reasoning_format_named(reasoning.format),
                                    .budget = reasoning.budget,
                                    .budget_message = reasoning.budget_message,
                                    .loop_guard = loop_guard_of(reasoning.loop_guard)},
                      .template_variables = parse_object(options.template_variables, "--chat-template-kwargs"),
                      .prefill = defaults.prefill_assistant ? Prefill::kAuto : Prefill::kOff,
                      .skip_parsing = defaults.skip_chat_parsing};
  if (!defaults.json_schema.empty())
    request.response_schema.emplace(parse_object(defaults.json_schema, "--json-schema"));
  return request;
}

}  // namespace

ServedModel::ServedModel(Engine& loaded, ModelOptions model_options)
    : engine(loaded),
      options(std::move(model_options)),
      grammars(engine.tokenizer()),
      chat(options.chat_template.value_or(engine.info().chat_template), engine.tokenizer(), grammars),
      chat_defaults(chat_defaults_of(options)),
      loaded_at(unix_time()) {
  const Sampler trial(options.defaults.sampling, tokenizer(), {}, read_guidance(Json::object(), *this));
  log::info("chat: {}", chat.description());
}

ReasoningFormat reasoning_format_named(std::string_view name) {
  using enum ReasoningFormat;
  return one_of<ReasoningFormat>(
      name, "reasoning_format",
      {{"auto", kSeparate}, {"deepseek", kSeparate}, {"deepseek-legacy", kBoth}, {"none", kInContent}});
}

int64_t unix_time() { return std::chrono::system_clock::to_time_t(std::chrono::system_clock::now()); }

std::string build_info() { return std::format("gallop-{}", version()); }

}  // namespace gallop
