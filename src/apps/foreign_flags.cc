#include "apps/foreign_flags.h"

#include <array>
#include <utility>

#include "base/log.h"
#include "base/text.h"

namespace gallop {
namespace {

// `flags` are separated by commas. Each is its spellings, as Flag has them, and a word for its value if it takes one.
// Then `=` may give the value that asks for what Gallop does anyway, and `$` the end of its variable, LLAMA_ARG_*.
struct Family {
  std::string_view reason;
  std::string_view flags;
};

constexpr auto kIgnored = std::to_array<Family>({
    {"the planner decides what to draft, from measured costs",
     "--spec-default, --spec-draft-n-min --draft-min --draft-n-min N $SPEC_DRAFT_N_MIN,"
     "--spec-draft-p-min --draft-p-min X $SPEC_DRAFT_P_MIN, --spec-draft-p-split --draft-p-split X $SPEC_DRAFT_P_SPLIT,"
     "--spec-draft-sampling KIND $SPEC_DRAFT_SAMPLING, --spec-draft-top-k --draft-topk N,"
     "--spec-draft-temp X, --spec-branch-budget N, --tree-budget N, --spec-dm-adaptive !--no-spec-dm-adaptive,"
     "--spec-dm-probe-interval N, --spec-dm-probe-fraction X, --spec-dm-explore-interval N, --spec-dm-off-dwell N,"
     "--spec-dm-fringe-min X, --spec-dm-fringe-max X, --spec-dm-min-reach N, --spec-dm-profit-min X,"
     "--spec-dm-profit-raise-margin X, --spec-dm-profit-lower-margin X, --spec-dm-profit-ewma-alpha X,"
     "--spec-dm-profit-min-samples N, --spec-dm-profit-warmup N, --spec-dm-profit-baseline-interval N,"
     "--spec-dm-controller KIND, --spec-dflash-cross-ctx N, --spec-dflash-max-slots N,"
     "--spec-ngram-mod-n-match N, --spec-ngram-mod-n-min N, --spec-ngram-mod-n-max N,"
     "--spec-ngram-simple-size-n N, --spec-ngram-simple-size-m N, --spec-ngram-simple-min-hits N,"
     "--spec-ngram-map-k-size-n N, --spec-ngram-map-k-size-m N, --spec-ngram-map-k-min-hits N,"
     "--spec-ngram-map-k4v-size-n N, --spec-ngram-map-k4v-size-m N, --spec-ngram-map-k4v-min-hits N,"
     "--spec-ngram-size-n N, --spec-ngram-size-m N, --spec-ngram-min-hits N,"
     "-lcs --lookup-cache-static PATH, -lcd --lookup-cache-dynamic PATH"},
    {"drafters share the model's threads, and choose their own batches",
     "-td --spec-draft-threads --threads-draft N, -tbd --spec-draft-threads-batch --threads-batch-draft N,"
     "-Cd --spec-draft-cpu-mask --cpu-mask-draft MASK, -Cbd --spec-draft-cpu-mask-batch --cpu-mask-batch-draft MASK,"
     "-Crd --spec-draft-cpu-range --cpu-range-draft RANGE,"
     "-Crbd --spec-draft-cpu-range-batch --cpu-range-batch-draft RANGE,"
     "--spec-draft-cpu-strict --cpu-strict-draft N, --spec-draft-cpu-strict-batch --cpu-strict-batch-draft N,"
     "--spec-draft-prio --prio-draft N, --spec-draft-prio-batch --prio-batch-draft N,"
     "--spec-draft-poll --poll-draft N, --spec-draft-poll-batch --poll-batch-draft N,"
     "--spec-draft-n-ubatch N $SPEC_DRAFT_N_UBATCH"},
    {"a drafter runs wholly on one device, which also picks its best tokens",
     "-otd --spec-draft-override-tensor --override-tensor-draft PATTERN,"
     "-cmoed --spec-draft-cpu-moe --cpu-moe-draft $SPEC_DRAFT_CPU_MOE,"
     "-ncmoed --spec-draft-n-cpu-moe --spec-draft-ncmoe --n-cpu-moe-draft N $SPEC_DRAFT_N_CPU_MOE,"
     "--spec-draft-backend-sampling !--no-spec-draft-backend-sampling $SPEC_DRAFT_BACKEND_SAMPLING"},
    {"weights that are left on the CPU are multiplied there, by Gallop's own kernels",
     "--moe-cache-mib MIB $MOE_CACHE_MIB, --moe-cache-cpu-share X $MOE_CACHE_CPU_SHARE,"
     "--op-offload !--no-op-offload =off, --no-host $NO_HOST"},
    {"the engine chooses its own batches and kernels",
     "-b --batch-size N $BATCH, -ub --ubatch-size N $UBATCH,"
     "-cb --cont-batching !-nocb !--no-cont-batching $CONT_BATCHING, -fa --flash-attn [on|off|auto] $FLASH_ATTN,"
     "--warmup !--no-warmup, --no-fused-gdn, -bs --backend-sampling $BACKEND_SAMPLING"},
    {"only --threads is used to schedule work",
     "-tb --threads-batch N, --prio N, --prio-batch N, --poll N, --poll-batch N, --numa KIND $NUMA, -C --cpu-mask MASK,"
     "-Cb --cpu-mask-batch MASK, -Cr --cpu-range RANGE, -Crb --cpu-range-batch RANGE, --cpu-strict N,"
     "--cpu-strict-batch N"},
    {kHowWeightsLoad,
     "--mmap !--no-mmap $MMAP, -dio --direct-io !-ndio !--no-direct-io $DIO, -lzm --lazy-mode KIND $LAZY_MODE,"
     "--check-tensors"},
    {"all slots share one paged cache, and a request resumes from its longest prefix there",
     "--cache-reuse N $CACHE_REUSE, --cache-idle-slots !--no-cache-idle-slots $CACHE_IDLE_SLOTS,"
     "-sps --slot-prompt-similarity X, --swa-full $SWA_FULL, -dt --defrag-thold X $DEFRAG_THOLD"},
    {"no token is ever dropped; a reply that fills the context ends there",
     "--context-shift !--no-context-shift =off $CONTEXT_SHIFT, --keep N"},
    {"a projector comes from --mmproj or -hf", "-mmu --mmproj-url URL $MMPROJ_URL"},
    {"images are encoded one at a time, and videos are refused",
     "--mtmd-batch-max-tokens N $MTMD_BATCH_MAX_TOKENS, --video-fps X $VIDEO_FPS,"
     "--video-timestamp-interval N $VIDEO_TIMESTAMP_INTERVAL, --video-ffmpeg-dir PATH $VIDEO_FFMPEG_DIR"},
    {"the Jinja template is always used", "--jinja !--no-jinja $JINJA"},
    {"it tunes a sampler that is off", "--adaptive-decay X"},
    {"each connection has a thread", "--threads-http N $THREADS_HTTP"},
    {"/props can be read, and no client can change it", "--props $ENDPOINT_PROPS"},
    {"the page keeps its settings in the browser",
     "--ui-config --webui-config JSON $UI_CONFIG, --ui-config-file --webui-config-file PATH $UI_CONFIG_FILE"},
    {"every reply is timed", "--perf !--no-perf $PERF"},
});

constexpr auto kRefused = std::to_array<Family>({
    {"adaptive-p sampling", "--adaptive-target X =-1"},
    {"control tokens in replies", "-sp --special"},
    {"backslashes taken literally in --reverse-prompt and --dry-sequence-breaker; double them",
     "-e --escape !--no-escape =on"},
    {"tuning YaRN",
     "--yarn-ext-factor X =-1 $YARN_EXT_FACTOR, --yarn-attn-factor X =-1 $YARN_ATTN_FACTOR,"
     "--yarn-beta-slow X =-1 $YARN_BETA_SLOW, --yarn-beta-fast X =-1 $YARN_BETA_FAST"},
    {"adapters",
     "--lora PATH, --lora-scaled PATH, --lora-init-without-apply, --control-vector PATH, --control-vector-scaled PATH,"
     "--control-vector-layer-range START END"},
    {"embeddings and reranking",
     "--embeddings --embedding $EMBEDDINGS, --rerank --reranking $RERANKING, --pooling KIND $POOLING, --embd-normalize "
     "N"},
    {"speech", "--tts-lang NAME, --tts-voice NAME"},
    {"router mode, which serves several models",
     "--models-dir PATH $MODELS_DIR, --models-preset PATH $MODELS_PRESET, --models-max N $MODELS_MAX,"
     "--models-memory-margin MIB $MODELS_MEMORY_MARGIN, --models-autoload !--no-models-autoload =off $MODELS_AUTOLOAD"},
    {"unloading an idle model", "--sleep-idle-seconds N =-1"},
    {"built-in tools and MCP",
     "--tools LIST $TOOLS, --tools-runtime KIND $TOOLS_RUNTIME, --allow-unauthenticated-tools "
     "$ALLOW_UNAUTHENTICATED_TOOLS,"
     "-ag --agent !-no-ag !--no-agent =off $AGENT, --mcp-servers-config PATH $MCP_SERVERS_CONFIG,"
     "--mcp-servers-json JSON $MCP_SERVERS_JSON,"
     "--ui-mcp-proxy --webui-mcp-proxy !--no-ui-mcp-proxy !--no-webui-mcp-proxy =off $UI_MCP_PROXY,"
     "--ui-mcp-proxy-allow-private-urls $UI_MCP_PROXY_ALLOW_PRIVATE_URLS"},
    {"tunnels", "--connect $CONNECT, --connect-code CODE $CONNECT_CODE"},
    {"this source of models; use -m or -hf",
     "-mu --model-url URL $MODEL_URL, -dr --docker-repo NAME $DOCKER_REPO, --shard --ple PATH $SHARD,"
     "--embd-gemma-default, --fim-qwen-1.5b-default, --fim-qwen-3b-default, --fim-qwen-7b-default, --fim-qwen-7b-spec,"
     "--fim-qwen-14b-spec, --fim-qwen-30b-default, --gpt-oss-20b-default, --gpt-oss-120b-default,"
     "--vision-gemma-4b-default, --vision-gemma-12b-default"},
    {"listing Hugging Face's cache; use hf cache ls", "-cl --cache-list"},
    {"synthetic acceptance", "--spec-synth-rates LIST $SPEC_SYNTH_RATES, --spec-synth-len X $SPEC_SYNTH_LEN"},
    {"static files", "--path PATH $STATIC_PATH"},
    {"logging prompts", "--log-prompts-dir PATH"},
});

struct ForeignFlag {
  Flag flag;
  std::string usual;

  ForeignFlag(std::string_view entry, std::string_view reason, Flag::Role role)
      : flag{.help = std::string(reason), .role = role} {
    for (const std::string& word : split(entry, ' ')) {
      if (word.starts_with('$')) {
        flag.variable = "LLAMA_ARG_" + word.substr(1);
      } else if (word.starts_with('=')) {
        usual = word.substr(1);
      } else {
        std::string& words = word.find_first_of("-!") == 0 ? flag.spellings : flag.value;
        words += (words.empty() ? "" : " ") + word;
      }
    }
  }

  bool is_usual(const std::string& value) const {
    const bool ends_in_zeros =
        value.starts_with(usual + ".") && value.find_first_not_of('0', usual.size() + 1) == value.npos;
    return !usual.empty() && (value == usual || ends_in_zeros);
  }
};

// Each flag calls `object` the first time that it is given a value other than its usual one.
Flags foreign_flags(std::span<const Family> families, Flag::Role role, void (*object)(const Flag&)) {
  Flags flags;
  for (const Family& family : families) {
    for (const std::string& entry : split(family.flags, ',')) {
      const ForeignFlag foreign(entry, family.reason, role);
      flags.emplace_back(foreign.flag).apply = [foreign, object, first = true](const std::string& value) mutable {
        if (!foreign.is_usual(value) && std::exchange(first, false)) object(foreign.flag);
      };
    }
  }
  return flags;
}

}  // namespace

Flags ignored_flags() {
  return foreign_flags(kIgnored, Flag::Role::kIgnored,
                       [](const Flag& flag) { log::info("{} has no effect: {}", join(flag.names(), "/"), flag.help); });
}

Flags refused_flags() {
  return foreign_flags(kRefused, Flag::Role::kRefused,
                       [](const Flag& flag) { fail("Gallop does not support {}", flag.help); });
}

}  // namespace gallop
