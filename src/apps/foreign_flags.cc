#include "apps/foreign_flags.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include "base/log.h"

namespace gallop {
namespace {

// `flags` are separated by commas. Each is its spellings, as Flag has them, then a word for its value if it takes one,
// then perhaps `$` and the end of the name of its variable, LLAMA_ARG_*. A value that is not in capitals asks for
// what Gallop does anyway.
struct Family {
  std::string_view reason;
  std::string_view flags;
};

constexpr auto kIgnored = std::to_array<Family>({
    {"the planner decides what to draft, from measured costs",
     "--spec-default, --spec-draft-n-min --draft-min --draft-n-min N, --spec-draft-p-min --draft-p-min X,"
     "--spec-draft-p-split --draft-p-split X, --spec-draft-sampling KIND, --spec-draft-top-k --draft-topk N,"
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
     "--spec-draft-poll --poll-draft N, --spec-draft-poll-batch --poll-batch-draft N, --spec-draft-n-ubatch N"},
    {"drafters always run on Gallop's own CPU kernels",
     "-ngld --spec-draft-ngl --gpu-layers-draft --n-gpu-layers-draft 0 $N_GPU_LAYERS_DRAFT,"
     "-devd --spec-draft-device --device-draft none, -otd --spec-draft-override-tensor --override-tensor-draft PATTERN,"
     "-cmoed --spec-draft-cpu-moe --cpu-moe-draft,"
     "-ncmoed --spec-draft-n-cpu-moe --spec-draft-ncmoe --n-cpu-moe-draft N,"
     "--spec-draft-backend-sampling !--no-spec-draft-backend-sampling"},
    {"the whole model runs on one device, which is the CPU unless --device names another",
     "-ngl --gpu-layers --n-gpu-layers N $N_GPU_LAYERS, -sm --split-mode KIND, -ts --tensor-split SHARES,"
     "-mg --main-gpu N, -fit --fit [on|off], -fitt --fit-target MIB, -fitc --fit-ctx N, -ot --override-tensor PATTERN,"
     "-cmoe --cpu-moe, -ncmoe --n-cpu-moe N, -ncffn --n-cpu-ffn N, --moe-cache-mib MIB, --moe-cache-cpu-share X,"
     "-kvo --kv-offload !-nkvo !--no-kv-offload, --op-offload !--no-op-offload, --no-host"},
    {"the engine chooses its own batches and kernels",
     "-b --batch-size N $BATCH, -ub --ubatch-size N $UBATCH, -cb --cont-batching !-nocb !--no-cont-batching,"
     "-fa --flash-attn [on|off|auto] $FLASH_ATTN, --warmup !--no-warmup, --no-fused-gdn, -bs --backend-sampling"},
    {"only --threads is used to schedule work",
     "-tb --threads-batch N, --prio N, --prio-batch N, --poll N, --poll-batch N, --numa KIND, -C --cpu-mask MASK,"
     "-Cb --cpu-mask-batch MASK, -Cr --cpu-range RANGE, -Crb --cpu-range-batch RANGE, --cpu-strict N,"
     "--cpu-strict-batch N"},
    {"only --no-repack changes how weights are loaded",
     "--mmap !--no-mmap, --mlock, -dio --direct-io !-ndio !--no-direct-io, -lm --load-mode KIND,"
     "-lzm --lazy-mode KIND, --check-tensors"},
    {"all slots share one cache, of --ctx-size tokens",
     "-kvu --kv-unified !-no-kvu !--no-kv-unified, --kv-unified-per-slot N, -cram --cache-ram MIB, --cache-reuse N,"
     "--cache-idle-slots !--no-cache-idle-slots, -sps --slot-prompt-similarity X, --swa-full, --keep N,"
     "-ctxcp --ctx-checkpoints --swa-checkpoints N, -cpent --checkpoint-every-n-tokens N,"
     "-cms --checkpoint-min-step N, -dt --defrag-thold X"},
    {"requests with images are refused",
     "-mm --mmproj PATH $MMPROJ, -mmu --mmproj-url URL, --mmproj-auto !--no-mmproj !--no-mmproj-auto,"
     "--mmproj-offload !--no-mmproj-offload, -mmdev --mmproj-device NAME, --image-min-tokens N, --image-max-tokens N,"
     "--media-path PATH"},
    {"the Jinja template is always used", "--jinja !--no-jinja"},
    {"a model's reasoning stays in the reply's content",
     "--reasoning-format KIND $THINK, --reasoning-budget-message TEXT, --skip-chat-parsing !--no-skip-chat-parsing"},
    {"it tunes a sampler that is off", "--mirostat-lr X, --mirostat-ent X, --adaptive-decay X"},
    {"the HTTP server's limits are fixed", "-to --timeout N, --threads-http N, --sse-ping-interval N"},
    {"there is no web page and no /slots endpoint", "--ui --webui !--no-ui !--no-webui, --slots !--no-slots"},
    {"the log goes to standard error, and only --verbose changes it",
     "-lv --verbosity --log-verbosity N, --log-file PATH, --log-colors [on|off|auto], --log-prefix !--no-log-prefix,"
     "--log-timestamps !--no-log-timestamps, --log-disable, --log-jsonl !--no-log-jsonl, --perf !--no-perf"},
    {"the model list has no tags", "--tags LIST"},
});

constexpr auto kRefused = std::to_array<Family>({
    {"Mirostat", "--mirostat 0"},
    {"adaptive-p sampling", "--adaptive-target X"},
    {"grammars", "--grammar TEXT, --grammar-file PATH, -j --json-schema JSON, -jf --json-schema-file PATH"},
    {"control over reasoning",
     "--reasoning-budget -1 $THINK_BUDGET, --reasoning-effort default $REASONING_EFFORT, --reasoning-loop-guard off,"
     "--reasoning-preserve !--no-reasoning-preserve $REASONING_PRESERVE"},
    {"a new turn after the assistant's own", "--no-prefill-assistant !--prefill-assistant"},
    {"shifting the context", "--context-shift !--no-context-shift $CONTEXT_SHIFT"},
    {"overriding metadata", "--override-kv KEY=VALUE"},
    {"this RoPE setting",
     "--rope-freq-scale X $ROPE_FREQ_SCALE, --yarn-ext-factor X, --yarn-attn-factor X, --yarn-beta-slow X,"
     "--yarn-beta-fast X"},
    {"adapters", "--lora PATH, --lora-scaled PATH, --control-vector PATH, --control-vector-scaled PATH"},
    {"embeddings and reranking",
     "--embeddings --embedding $EMBEDDINGS, --rerank --reranking $RERANKING, --pooling KIND"},
    {"serving several models",
     "--models-dir PATH $MODELS_DIR, --models-preset PATH $MODELS_PRESET, --models-max N, --models-memory-margin MIB,"
     "--models-autoload !--no-models-autoload"},
    {"unloading an idle model", "--sleep-idle-seconds -1"},
    {"built-in tools",
     "--tools LIST $TOOLS, -ag --agent !-no-ag !--no-agent $AGENT, --mcp-servers-config PATH, --mcp-servers-json JSON,"
     "--connect"},
    {"this source of models",
     "-mu --model-url URL $MODEL_URL, -dr --docker-repo NAME $DOCKER_REPO, --shard --ple PATH $SHARD"},
    {"this listing", "-cl --cache-list, --list-devices"},
    {"remote devices", "--rpc LIST $RPC"},
    {"synthetic acceptance", "--spec-synth-rates LIST, --spec-synth-len X"},
    {"TLS", "--ssl-key-file PATH $SSL_KEY_FILE, --ssl-cert-file PATH $SSL_CERT_FILE"},
    {"CORS",
     "--cors-origins LIST $CORS_ORIGINS, --cors-methods LIST, --cors-headers LIST,"
     "--cors-credentials !--no-cors-credentials"},
    {"sharing a port", "--reuse-port $REUSE_PORT"},
    {"a path prefix", "--api-prefix PATH $API_PREFIX"},
    {"static files", "--path PATH $STATIC_PATH"},
    {"changing settings through /props", "--props $ENDPOINT_PROPS"},
    {"saving slots", "--slot-save-path PATH $SLOT_SAVE_PATH"},
});

Flag parse_entry(std::string_view entry) {
  Flag flag;
  for (const std::string& word : split(entry, ' ')) {
    if (word.starts_with('$')) {
      flag.variable = "LLAMA_ARG_" + word.substr(1);
    } else if (word.find_first_of("-!") == 0 && word != "-1") {
      flag.spellings += (flag.spellings.empty() ? "" : " ") + word;
    } else {
      flag.value = word;
    }
  }
  return flag;
}

bool is_usual(const std::string& value, const std::string& listed) {
  return !value.empty() && value == listed && !std::isupper(value.front());
}

// Such as "--mmap/--no-mmap".
std::string display_name(const Flag& flag) {
  std::string name = flag.spellings;
  std::erase(name, '!');
  std::ranges::replace(name, ' ', '/');
  return name;
}

}  // namespace

std::vector<Flag> ignored_flags() {
  std::vector<Flag> flags;
  for (const Family& family : kIgnored) {
    for (const std::string& entry : split(family.flags, ',')) {
      Flag& flag = flags.emplace_back(parse_entry(entry));
      flag.apply = [name = display_name(flag), usual = flag.value, reason = family.reason,
                    first = true](const std::string& value) mutable {
        if (!is_usual(value, usual) && std::exchange(first, false)) log::info("{} has no effect: {}", name, reason);
      };
    }
  }
  return flags;
}

std::vector<Flag> refused_flags() {
  std::vector<Flag> flags;
  for (const Family& family : kRefused) {
    for (const std::string& entry : split(family.flags, ',')) {
      Flag& flag = flags.emplace_back(parse_entry(entry));
      flag.apply = [off = flag.value.empty() ? "off" : flag.value, feature = family.reason](const std::string& value) {
        if (!is_usual(value, off)) fail("Gallop does not support {}", feature);
      };
    }
  }
  return flags;
}

}  // namespace gallop
