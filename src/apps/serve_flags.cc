#include "apps/serve_flags.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "apps/device_flags.h"
#include "apps/foreign_flags.h"
#include "apps/request_flags.h"
#include "apps/server_flags.h"
#include "base/log.h"
#include "base/text.h"

namespace gallop {
namespace {

constexpr int kMaxSlots = 128;
constexpr int kMaxThreads = 1024;
constexpr int kMaxContext = 1 << 26;
constexpr int64_t kMaxMebibytes = int64_t{1} << 40;

// As in llama-server, 0 leaves the model's own value.
template <class T>
auto store_override(std::optional<T>& target) {
  return [&target](FlagValue value) {
    const T number = parse_number<T>(value, 0, 2'000'000'000);
    target = number > 0 ? std::optional(number) : std::nullopt;
  };
}

// The nearest that we have to the cache types of other servers.
std::string standard_cache_type(FlagValue name) {
  constexpr auto kTurbo = std::to_array<std::string_view>({"turbo2", "turbo3", "turbo4", "turbo2_tcq", "turbo3_tcq"});
  return std::ranges::contains(kTurbo, name) ? "q4_0" : name == "f8_e4m3" ? "q8_0" : name;
}

auto store_cache_type(TensorType& target) {
  return [&target](FlagValue value) {
    const std::string name = standard_cache_type(value);
    const std::optional<TensorType> type = tensor_type_from_name(name);
    if (!type) fail("the cache type '{}' is not supported", value);
    if (name != value) log::warning("there is no {} cache; {} is the nearest, and takes more memory", value, name);
    target = *type;
  };
}

MetadataOverride parse_override(FlagValue text) {
  const size_t equals = text.find('='), colon = text.find(':', equals);
  if (equals == 0 || colon == text.npos) fail("'{}' is not KEY=TYPE:VALUE", text);
  const std::string key = text.substr(0, equals), value = text.substr(colon + 1);
  const std::string type = one_of(text.substr(equals + 1, colon - equals - 1), "int, float, bool, str");
  if (type == "int") return {key, parse_number<int64_t>(value)};
  if (type == "float") return {key, parse_number<double>(value)};
  if (type == "bool") return {key, parse_switch(value)};
  return {key, value};
}

Flags model_flags(ServeOptions& o) {
  return {
      {"-m --model", "PATH", "LLAMA_ARG_MODEL", "A GGUF file, or a folder of safetensors", store(o.target.path)},
      {"-hf -hfr --hf-repo", "OWNER/REPO[:QUANT]", "LLAMA_ARG_HF_REPO", "A model on Hugging Face",
       store(o.target.hub.repo)},
      {"-hff --hf-file", "FILE", "LLAMA_ARG_HF_FILE", "The exact file in that repository", store(o.target.hub.file)},
      {"-hft --hf-token", "TOKEN", "", "The token for Hugging Face (HF_TOKEN)",
       [&](FlagValue v) { o.target.hub.token = o.draft.hub.token = v; }, "", Flag::Role::kSecret},
      {"--offline", "", "LLAMA_ARG_OFFLINE", "Download nothing",
       [&](FlagValue v) { o.target.hub.offline = o.draft.hub.offline = v == "on"; }},
      {"--override-kv", "KEY=TYPE:VALUE,...", "",
       "Replace values of the model's metadata, as int, float, bool or str; adds up",
       [&](FlagValue v) { o.engine.metadata.append_range(split(v, ',') | std::views::transform(parse_override)); }},
  };
}

Flags engine_flags(EngineOptions& o) {
  return {
      {"-np --parallel", "N", "LLAMA_ARG_N_PARALLEL", "Requests that run at once; more wait (-1: four)",
       [&](FlagValue v) { o.slots = v == "-1" ? EngineOptions().slots : parse_number(v, 1, kMaxSlots); }},
      {"-t --threads", "N", "LLAMA_ARG_THREADS", "Threads (-1: one for each core)",
       [&](FlagValue v) { o.threads = std::max(0, parse_number(v, -1, kMaxThreads)); }},
      {"--repack !-nr !--no-repack", "", "LLAMA_ARG_REPACK", "Rearrange the weights for speed as they load (on)",
       store(o.repack)},
      {"--rope-scaling", "KIND", "LLAMA_ARG_ROPE_SCALING_TYPE", "How to extend the context: none, linear or yarn",
       [&](FlagValue v) { o.rope.scaling = one_of(v, "none, linear, yarn"); }},
      {"--rope-scale", "X", "LLAMA_ARG_ROPE_SCALE", "The factor to extend it by", store_override(o.rope.factor)},
      {"--rope-freq-scale", "X", "LLAMA_ARG_ROPE_FREQ_SCALE", "The inverse of that factor",
       [&](FlagValue v) {
         store_override(o.rope.factor)(v);
         if (o.rope.factor) o.rope.factor = 1 / *o.rope.factor;
       }},
      {"--rope-freq-base", "X", "LLAMA_ARG_ROPE_FREQ_BASE", "RoPE's base frequency",
       store_override(o.rope.frequency_base)},
      {"--yarn-orig-ctx", "N", "LLAMA_ARG_YARN_ORIG_CTX", "The context that YaRN extends",
       store_override(o.rope.original_context)},
  };
}

void set_load_mode(EngineOptions& options, FlagValue mode) {
  options.lock_weights = one_of(mode, "auto, none, mmap, mlock, mmap+mlock, dio").ends_with("mlock");
  if (!options.lock_weights && mode != "auto") log::info("--load-mode {} has no effect: {}", mode, kHowWeightsLoad);
}

Flags memory_flags(ServeOptions& options) {
  EngineOptions& o = options.engine;
  return {
      {"-c --ctx-size", "N", "LLAMA_ARG_CTX_SIZE",
       "Tokens of context, for all slots together (0: the model's own, or what fits)",
       store(o.context_size, 0, kMaxContext)},
      {"-kvu --kv-unified !-no-kvu !--no-kv-unified", "", "LLAMA_ARG_KV_UNIFIED",
       "Let one request use the whole context, not just an equal share of --ctx-size (on)",
       store(options.unified_context)},
      {"--kv-unified-per-slot", "N", "LLAMA_ARG_KV_UNIFIED_PER_SLOT",
       "The most context for one request; without --ctx-size, each slot gets this much",
       store(o.slot_context, 0, kMaxContext)},
      {"-ctk --cache-type-k", "TYPE", "LLAMA_ARG_CACHE_TYPE_K",
       "The type of cached keys: f32, f16, bf16, q8_0, q5_1, q5_0, q4_1, q4_0 or iq4_nl (f16). BeeLlama's turbo types "
       "become q4_0, and f8_e4m3 becomes q8_0",
       store_cache_type(o.key_type)},
      {"-ctv --cache-type-v", "TYPE", "LLAMA_ARG_CACHE_TYPE_V", "The type of cached values (f16)",
       store_cache_type(o.value_type)},
      {"-fit --fit", "[on|off]", "LLAMA_ARG_FIT",
       "Shrink what is unset to the machine's memory, and refuse what cannot fit (on)", store(o.fit.enabled)},
      {"-fitt --fit-target", "MIB,...", "LLAMA_ARG_FIT_TARGET",
       std::format("Memory to leave for other programs, on each device; the first is also the host's ({})",
                   o.fit.margins_mib.front()),
       [&](FlagValue v) { o.fit.margins_mib = parse_numbers<int64_t>(v, 0, kMaxMebibytes); }},
      {"-fitc --fit-ctx", "N", "LLAMA_ARG_FIT_CTX",
       std::format("The smallest context that fitting may choose ({})", o.fit.least_context),
       store(o.fit.least_context, 0, kMaxContext)},
      {"--mlock", "", "LLAMA_ARG_MLOCK", "Keep the weights out of swap", store(o.lock_weights)},
      {"-lm --load-mode", "MODE", "LLAMA_ARG_LOAD_MODE",
       "The same with mlock or mmap+mlock; the other modes have no effect", [&](FlagValue v) { set_load_mode(o, v); }},
  };
}

Flags cache_flags(ServeOptions& options) {
  CacheOptions& o = options.engine.cache;
  return {
      {"--cache-prompt !--no-cache-prompt", "", "LLAMA_ARG_CACHE_PROMPT", "Reuse what earlier prompts computed (on)",
       store(options.model.defaults.cache_prompt)},
      {"-cram --cache-ram", "MIB", "LLAMA_ARG_CACHE_RAM",
       "Memory for earlier prompts, beyond the context; -1 is all that fits (8192, or what fits)",
       [&](FlagValue v) { o.ram_mib = parse_number<int64_t>(v, -1, kMaxMebibytes); }},
      {"-ctxcp --ctx-checkpoints --swa-checkpoints", "N", "LLAMA_ARG_CTX_CHECKPOINTS",
       "Checkpoints of the recurrent state, for each slot (as many as fit)",
       [&](FlagValue v) { o.checkpoints = parse_number(v, 0, 1 << 16); }},
      {"-cpent --checkpoint-every-n-tokens", "N", "LLAMA_ARG_CHECKPOINT_EVERY_NT",
       std::format("The tokens between the checkpoints that are spread over a prompt; -1 spreads none ({})", o.spacing),
       store(o.spacing, -1, kMaxContext)},
      {"-cms --checkpoint-min-step", "N", "LLAMA_ARG_CHECKPOINT_MIN_SPACING_NT", "Raise that spacing to N",
       [&](FlagValue v) { o.spacing = std::max(o.spacing, parse_number(v, 0, kMaxContext)); }},
      {"--cache-dir", "PATH", "LLAMA_ARG_CACHE_DIR",
       "Also keep the cache in this folder, for the next start. It holds the conversations",
       [&](FlagValue v) { o.folder = v; }},
      {"--cache-dir-size", "MIB", "LLAMA_ARG_CACHE_DIR_SIZE",
       std::format("The most that it may hold ({})", o.folder_mib), store(o.folder_mib, 1, kMaxMebibytes)},
  };
}

std::filesystem::path media_folder(FlagValue path) {
  std::error_code problem;
  if (!std::filesystem::is_directory(path, problem)) fail("'{}' is not a folder", path);
  return std::filesystem::canonical(path);
}

Flags image_flags(ServeOptions& options) {
  ImageOptions& o = options.engine.images;
  const auto store_tokens = [](std::optional<int>& target) {
    return [&target](FlagValue value) {
      const int tokens = parse_number(value, -1, kMaxImageTokens);
      target = tokens > 0 ? std::optional(tokens) : std::nullopt;
    };
  };
  return {
      {"-mm --mmproj", "PATH", "LLAMA_ARG_MMPROJ", "The model's projector for images (with -hf: the repository's)",
       [&](FlagValue v) { o.projector = v; }},
      {"--mmproj-auto !--no-mmproj !--no-mmproj-auto", "", "LLAMA_ARG_MMPROJ_AUTO",
       "Use a projector; if not, none is downloaded or opened (on)", store(options.uses_projector)},
      {"--mmproj-offload !--no-mmproj-offload", "", "LLAMA_ARG_MMPROJ_OFFLOAD",
       "Run the projector on the model's device, not on the CPU (on)", store(o.offload)},
      {"-mmdev --mmproj-device", "NAME", "MTMD_BACKEND_DEVICE", "Another device for it (none: the CPU)",
       [&](FlagValue v) { o.device = v == "none" ? "" : v; }},
      {"--image-min-tokens", "N", "LLAMA_ARG_IMAGE_MIN_TOKENS", "Smaller images are enlarged to this (8)",
       store_tokens(o.least_tokens)},
      {"--image-max-tokens", "N", "LLAMA_ARG_IMAGE_MAX_TOKENS", "Larger images are shrunk to this (4096)",
       store_tokens(o.most_tokens)},
      {"--media-path", "PATH", "", "Let clients name the images in this folder, as file://NAME",
       [&](FlagValue v) { options.model.media.folder = media_folder(v); }},
      {"--media-allow-private-urls", "", "LLAMA_ARG_MEDIA_ALLOW_PRIVATE_URLS",
       "Fetch images from any http or https address that a client names. Without it, none is fetched",
       store(options.model.media.fetches)},
  };
}

// The types add up, over all uses of the flag; `none` starts afresh.
auto add_draft_sources(std::optional<std::set<DraftSource>>& sources) {
  return [&sources, first = true](FlagValue list) mutable {
    const std::vector<std::string> names = split(list, ',');
    if (names.empty()) fail("name at least one type");
    for (const std::string& name : names) {
      if (std::exchange(first, false) || name == "none") sources.emplace();
      if (name == "auto") {
        sources.reset();
      } else if (name != "none") {
        const DraftSource source = draft_source_named(name);
        if (sources) sources->insert(source);
      }
    }
  };
}

Flags speculation_flags(ServeOptions& o) {
  return {
      {"--spec-type", "TYPE,...", "LLAMA_ARG_SPEC_TYPE",
       "Where drafts come from; adds up. The types are auto (all that can run), none, history (or any ngram-* name), "
       "recycle, draft-simple, "
       "draft-mtp, draft-dflash, draft-dflash2, draft-dspark, draft-eagle3",
       add_draft_sources(o.engine.draft_sources)},
      {"-md --spec-draft-model --model-draft", "PATH", "LLAMA_ARG_SPEC_DRAFT_MODEL",
       "A drafter trained for the model, or a small model with the same vocabulary", store(o.draft.path)},
      {"-hfd -hfrd --spec-draft-hf --hf-repo-draft", "OWNER/REPO[:QUANT]", "LLAMA_ARG_SPEC_DRAFT_HF_REPO",
       "The same, on Hugging Face", store(o.draft.hub.repo)},
      {"--spec-draft-n-max --draft --draft-n --draft-max", "N", "LLAMA_ARG_SPEC_DRAFT_N_MAX",
       std::format("The deepest draft that the planner may choose ({})", o.engine.max_draft),
       store(o.engine.max_draft, 0, 1024)},
      {"-ctkd --spec-draft-type-k --cache-type-k-draft", "TYPE", "LLAMA_ARG_SPEC_DRAFT_CACHE_TYPE_K",
       "The type of a drafter's cached keys (f16)", store_cache_type(o.engine.draft_key_type)},
      {"-ctvd --spec-draft-type-v --cache-type-v-draft", "TYPE", "LLAMA_ARG_SPEC_DRAFT_CACHE_TYPE_V",
       "The type of a drafter's cached values (f16)", store_cache_type(o.engine.draft_value_type)},
      {"-cd --spec-draft-ctx-size --ctx-size-draft", "N", "",
       "The most tokens that a drafter keeps of each request; then it starts over with the newest (0: no limit, but a "
       "draft model keeps 252 to 4096)",
       store_override(o.engine.draft_window)},
  };
}

Flags logging_flags(ServeOptions& options) {
  log::Style& style = options.log_style;
  const auto restyle = [&style](auto change) {
    return [&style, change](FlagValue value) {
      change(value);
      log::set_style(style);
    };
  };
  Flags flags = {
      {"-v --verbose --log-verbose", "", "",
       "Log more, such as each refused request, and add __verbose to OpenAI's replies",
       [&](FlagValue) {
         log::set_level(log::Level::kDebug);
         options.model.defaults.verbose = true;
       }},
      {"-lv --verbosity --log-verbosity", "N", "LLAMA_ARG_LOG_VERBOSITY",
       "How much to log: 1 is errors, 2 warnings too, 3 information too, and 5 everything (3)",
       [](FlagValue v) {
         using enum log::Level;
         constexpr std::array kLevels{kError, kError, kWarning, kInfo, kInfo, kDebug};
         log::set_level(kLevels[std::clamp(parse_number<int>(v), 0, 5)]);
       }},
      {"--log-disable", "", "", "Log errors only", [](FlagValue) { log::set_level(log::Level::kError); }},
      {"--log-file", "PATH", "LLAMA_ARG_LOG_FILE", "Also append the log to this file", log::copy_to},
      {"--log-colors", "[on|off|auto]", "LLAMA_ARG_LOG_COLORS", "Colour the levels (auto: on a terminal)",
       restyle([&style](FlagValue v) { style.colors = parse_switch_or_auto(v); })},
      {"--log-timestamps !--no-log-timestamps", "", "LLAMA_ARG_LOG_TIMESTAMPS", "Start each line with the time (on)",
       restyle(store(style.time))},
      {"--log-prefix !--no-log-prefix", "", "LLAMA_ARG_LOG_PREFIX", "Give each line its level's letter (on)",
       restyle(store(style.level))},
      {"--log-jsonl !--no-log-jsonl", "", "LLAMA_ARG_LOG_JSONL", "Log JSON objects, to standard output (off)",
       restyle(store(style.json))},
  };
  for (Flag& flag : flags) flag.role = Flag::Role::kLogging;
  return flags;
}

}  // namespace

DraftSource draft_source_named(const std::string& name) {
  constexpr auto kHistoryNames = std::to_array<std::string_view>(
      {"history", "ngram-simple", "ngram-mod", "ngram-map-k", "ngram-map-k4v", "ngram-cache", "suffix", "copyspec"});
  if (std::ranges::contains(kHistoryNames, name)) return DraftSource::kHistory;
  if (name == "mtp" || name == "draft-mtp") return DraftSource::kMtp;
  if (name == "recycle") return DraftSource::kRecycle;
  if (name == "draft-model" || name == "draft-simple") return DraftSource::kModel;
  if (name == "dflash" || name == "draft-dflash") return DraftSource::kDflash;
  if (name == "dflash2" || name == "draft-dflash2") return DraftSource::kDflash2;
  if (name == "dspark" || name == "draft-dspark") return DraftSource::kDspark;
  if (name == "eagle3" || name == "draft-eagle3") return DraftSource::kEagle3;
  fail(
      "'{}' is not supported; the types are auto, none, draft-mtp, draft-dflash, dflash, draft-dflash2, draft-dspark, "
      "draft-eagle3, draft-model, draft-simple, recycle, {}",
      name, join(kHistoryNames, ", "));
}

Flags serve_flags(ServeOptions& options) {
  Flags all;
  const auto add = [&](std::string_view group, Flags flags) {
    for (Flag& flag : flags) all.emplace_back(std::move(flag)).group = group;
  };
  add("Model", model_flags(options));
  add("Server", server_flags(options));
  add("Access", access_flags(options));
  add("Engine", engine_flags(options.engine));
  add("Devices", device_flags(options.engine.devices));
  add("Memory", memory_flags(options));
  add("Prefix cache", cache_flags(options));
  add("Speculation", speculation_flags(options));
  add("Images", image_flags(options));
  add("Sampling", sampling_flags(options));
  add("Chat", chat_flags(options.model));
  add("Reasoning", reasoning_flags(options.model.defaults.reasoning));
  add("Logging", logging_flags(options));
  add("Accepted, with no effect", ignored_flags());
  add("Refused", refused_flags());
  return all;
}

}  // namespace gallop
