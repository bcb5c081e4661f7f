#include "engine/engine.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "engine/measure.h"
#include "engine/runtime_choice.h"
#include "engine/scheduler.h"
#include "engine/sources.h"

namespace gallop {
namespace {

ModelInfo describe_model(const Gguf& file, const Model& model, const Tokenizer& tokenizer, int context_size) {
  if (tokenizer.size() > model.program.logits.width) {
    fail("{}: the vocabulary has {} tokens, but the model scores only {}", file.path().string(), tokenizer.size(),
         model.program.logits.width);
  }
  ModelInfo info{
      .architecture = std::string(file.get<std::string_view>("general.architecture")),
      .name = std::string(file.find<std::string_view>("general.name").value_or(file.path().stem().native())),
      .chat_template = std::string(file.find<std::string_view>("tokenizer.chat_template").value_or("")),
      .trained_context = model.trained_context,
      .context_size = context_size > 0 ? context_size : model.trained_context,
      .vocabulary_size = tokenizer.size(),
      .embedding_width = model.embedding_width,
      .file_bytes = static_cast<int64_t>(file.file_bytes()),
  };
  for (const Tensor& tensor : file.tensors()) info.parameters += tensor.weights();
  log::info("model {}: {}, {:.2f}B parameters, {}, context {}", info.name, info.architecture,
            static_cast<double>(info.parameters) / 1e9, format_bytes(file.file_bytes()), info.context_size);
  if (info.context_size > info.trained_context) {
    log::warning("the model was trained on {} tokens, and may write worse beyond them", info.trained_context);
  }
  return info;
}

DrafterSetting drafter_setting(const EngineOptions& options, const ModelInfo& info, ThreadPool& pool) {
  return {.sequences = options.slots,
          .context = std::max(info.context_size, kMaxDrafts),
          .vocabulary = info.vocabulary_size,
          .pool = pool,
          .key_type = options.draft_key_type,
          .value_type = options.draft_value_type,
          .window = options.draft_window.value_or(kNoWindow)};
}

CostCurve measure_target(Runtime& runtime, int vocabulary) {
  const CostCurve costs = measure_costs(runtime, vocabulary);
  log::info("a plain step takes {:.1f} ms; one of 4 rows costs {:.2f} times that, and one of 8 rows {:.2f}",
            costs.ms(1), costs.ms(4) / costs.ms(1), costs.ms(8) / costs.ms(1));
  return costs;
}

}  // namespace

struct Engine::Parts {
  explicit Parts(const EngineOptions& options)
      : max_draft(options.max_draft),
        file(options.model),
        model(load_model(file, options.rope)),
        tokenizer(file),
        source_loader(options, file, model.program, tokenizer),
        info(describe_model(file, model, tokenizer, options.context_size)),
        pool(thread_count(options)),
        runtime(make_runtime(std::move(model.program), options, info.context_size, pool)),
        speculator(source_loader.load(drafter_setting(options, info, pool)), measure_target(*runtime, tokenizer.size()),
                   runtime->takes_forks()),
        decoder(*runtime, speculator, tokenizer.size()),
        scheduler(decoder, options.slots, info.context_size) {
    for (const Source& source : speculator.sources()) no_drafts.push_back({std::string(source.drafter->name())});
  }

  int max_draft;
  Gguf file;
  Model model;
  Tokenizer tokenizer;
  SourceLoader source_loader;
  ModelInfo info;
  ThreadPool pool;
  std::unique_ptr<Runtime> runtime;
  Speculator speculator;
  std::vector<SourceStats> no_drafts;
  Decoder decoder;
  Scheduler scheduler;
};

Engine::Engine(const EngineOptions& options) : parts_(std::make_unique<Parts>(options)) {}
Engine::~Engine() = default;

const Tokenizer& Engine::tokenizer() const { return parts_->tokenizer; }
const ModelInfo& Engine::info() const { return parts_->info; }
Activity Engine::activity() const { return parts_->scheduler.activity(); }

Generation Engine::submit(Request request) {
  auto job = std::make_unique<Job>(std::move(request), tokenizer(), Job::Limits{info().context_size, parts_->max_draft},
                                   parts_->no_drafts);
  Generation generation(job->channel());
  parts_->scheduler.submit(std::move(job));
  return generation;
}

Generation::Generation(std::shared_ptr<Channel> channel) : channel_(std::move(channel)) {}

Generation::~Generation() {
  if (channel_) channel_->cancel();
}

std::optional<Update> Generation::next(std::chrono::milliseconds timeout) { return channel_->receive(timeout); }

void Generation::end_thought() const { channel_->ask_to_end_thought(); }

}  // namespace gallop
