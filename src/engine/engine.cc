#include "engine/engine.h"

#include <algorithm>
#include <mutex>

#include "backend/cpu/cpu_runtime.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "engine/cache/slot_file.h"
#include "engine/images/image_encoder.h"
#include "engine/images/projector.h"
#include "engine/last_words.h"
#include "engine/measure.h"
#include "engine/memory_plan.h"
#include "engine/runtime_choice.h"
#include "engine/scheduler.h"
#include "engine/self_check.h"
#include "engine/sources.h"
#include "weights/digest.h"

namespace gallop {

struct MeasuredRuntime {
  std::unique_ptr<Runtime> runtime;
  CostCurve costs;
};

namespace {

ModelInfo describe_model(const Gguf& file, const Model& model, const Tokenizer& tokenizer, int context_size) {
  if (tokenizer.size() > model.program.logits.width) {
    fail("{}: the vocabulary has {} tokens, but the model scores only {}", file.path().string(), tokenizer.size(),
         model.program.logits.width);
  }
  ModelInfo info{
      .architecture = std::string(file.get<std::string_view>("general.architecture")),
      .name = std::string(file.find<std::string_view>("general.name").value_or(file.path().stem().string())),
      .chat_template = std::string(file.find<std::string_view>("tokenizer.chat_template").value_or("")),
      .trained_context = model.trained_context,
      .context_size = context_size,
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

DrafterSetting drafter_setting(const EngineOptions& options, const ModelInfo& info, const Deployment& deployment,
                               ThreadPool& pool) {
  return {.sequences = options.slots,
          .context = std::max(deployment.memory.context, kMaxDrafts),
          .vocabulary = info.vocabulary_size,
          .pool = pool,
          .key_type = options.draft_key_type,
          .value_type = options.draft_value_type,
          .window = deployment.draft_window.value_or(kNoWindow),
          .device = deployment.drafters};
}

MeasuredRuntime start_target(Program program, const EngineOptions& options, const Deployment& deployment,
                             int vocabulary, ThreadPool& pool) {
  check_kernels(program, pool);
  std::unique_ptr<Runtime> reference;
  if (deployment.last_device()) reference = make_cpu_runtime(program, {.context = kPageTokens, .repack = false}, pool);
  auto runtime = make_runtime(std::move(program), options, deployment, pool);
  const double plain_ms = check_runtime(*runtime, vocabulary, reference.get());
  if (deployment.last_device()) measure_costs(*runtime, vocabulary);  // Builds the graphs, before they are timed.
  constexpr double kSlowMs = 50;
  const CostCurve costs = !deployment.last_device() && plain_ms > kSlowMs
                              ? estimate_costs(*runtime, vocabulary, plain_ms)
                              : measure_costs(*runtime, vocabulary);
  log::info("a plain step takes {:.1f} ms; one of 4 rows costs {:.2f} times that, and one of 8 rows {:.2f}",
            costs.ms(1), costs.ms(4) / costs.ms(1), costs.ms(8) / costs.ms(1));
  return {std::move(runtime), costs};
}

std::string describe_rope(const RopeOverrides& rope) {
  return std::format("{} {} {} {}", rope.scaling.value_or(""), rope.factor.value_or(0), rope.frequency_base.value_or(0),
                     rope.original_context.value_or(0));
}

}  // namespace

struct Engine::Parts {
  explicit Parts(const EngineOptions& given)
      : options(given),
        file(options.model, options.metadata),
        model(load_model(file, options.rope)),
        tokenizer(file),
        projector(Projector::open(options.images, model, tokenizer)),
        source_loader(options, file, model.program, tokenizer),
        deployment(deploy(options, model, source_loader.needs(), projector ? projector->bytes() : 0)),
        info(describe_model(file, model, tokenizer,
                            std::min(plan.context, options.slot_context > 0 ? options.slot_context : plan.context))),
        pool(thread_count(options)),
        target(start_target(std::move(model.program), options, deployment, tokenizer.size(), pool)),
        speculator(source_loader.load(drafter_setting(options, info, deployment, pool)), target.costs,
                   target.runtime->takes_forks()),
        encoder(projector ? std::make_unique<ImageEncoder>(projector->model(), deployment.images, pool) : nullptr),
        decoder(*target.runtime, speculator, tokenizer.size(), encoder.get()),
        keeper(decoder, plan.cache, options.cache.spacing, open_folder()),
        scheduler(decoder, keeper, options.slots, plan.context) {
    log::info("memory: {}", plan.summary);
  }

  std::unique_ptr<CacheFolder> open_folder() {
    if (options.cache.folder.empty()) return nullptr;
    return std::make_unique<CacheFolder>(options.cache.folder, options.cache.folder_mib << 20, part_kinds());
  }

  // Worked out only if files are used, as it reads from all over the model.
  const std::vector<PartKind>& part_kinds() {
    std::call_once(kinds_known, [&] {
      const std::string own = sha256(fingerprint(file) + describe_rope(options.rope));
      const std::string drafter =
          source_loader.draft_file() ? sha256(own + fingerprint(*source_loader.draft_file())) : own;
      for (const SnapshotMemory* memory : decoder.memories()) {
        const std::string identity =
            std::format("{} {:.32} {}", kinds.size(), kinds.empty() ? own : drafter, memory->layout);
        kinds.push_back({identity, memory});
      }
    });
    return kinds;
  }

  EngineOptions options;
  Gguf file;
  Model model;
  Tokenizer tokenizer;
  std::unique_ptr<Projector> projector;
  SourceLoader source_loader;
  Deployment deployment;
  const MemoryPlan& plan = deployment.memory;
  ModelInfo info;
  ThreadPool pool;
  MeasuredRuntime target;
  Speculator speculator;
  std::unique_ptr<ImageEncoder> encoder;
  Decoder decoder;
  std::once_flag kinds_known;
  std::vector<PartKind> kinds;
  Keeper keeper;
  Scheduler scheduler;
  LastWords last_words;
};

Engine::Engine(const EngineOptions& options) : parts_(std::make_unique<Parts>(options)) {}
Engine::~Engine() = default;

const Tokenizer& Engine::tokenizer() const { return parts_->tokenizer; }
const ModelInfo& Engine::info() const { return parts_->info; }
const Projector* Engine::projector() const { return parts_->projector.get(); }
const std::vector<MemoryUse>& Engine::memory() const { return parts_->plan.devices; }
Activity Engine::activity() const { return parts_->scheduler.activity(); }

std::vector<SlotStatus> Engine::slots() const { return parts_->scheduler.slots(); }

SlotFile Engine::save_slot(int slot, int owner, const std::filesystem::path& file) {
  const std::vector lineage = parts_->scheduler.lineage(slot, owner);
  return {lineage.empty() ? 0 : lineage.back()->length(), write_slot_file(file, lineage, parts_->part_kinds())};
}

SlotFile Engine::restore_slot(int slot, int owner, const std::filesystem::path& file) {
  // One file should not push everything else out of the cache.
  const CacheLimits& cache = parts_->plan.cache;
  const size_t state = std::max<size_t>(1, parts_->target.runtime->memory().states.block_bytes());
  const size_t checkpoints = std::max<size_t>(2, std::min<size_t>(cache.checkpoints, cache.spare_bytes / state) / 2);
  const auto make_room = std::bind_front(&Scheduler::make_cache_room, &parts_->scheduler, slot);
  const std::vector lineage =
      read_slot_file(file, parts_->part_kinds(), {owner, info().context_size, checkpoints, make_room});
  parts_->scheduler.adopt(slot, lineage);
  return {lineage.empty() ? 0 : lineage.back()->length(), static_cast<int64_t>(std::filesystem::file_size(file))};
}

int Engine::erase_slot(int slot, int owner) { return parts_->scheduler.erase(slot, owner); }

Generation Engine::submit(Request request) {
  std::vector<SourceStats> sources;
  for (const Source& source : parts_->speculator.sources()) {
    if (!source.only_for_guided || request.is_guided()) sources.push_back({std::string(source.drafter->name())});
  }
  auto job = std::make_unique<Job>(std::move(request), tokenizer(),
                                   Job::Limits{info().context_size, parts_->options.max_draft}, std::move(sources));
  Generation generation(job->channel());
  parts_->last_words.add_listener(job->channel());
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
