#include "apps/serve_flags.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "apps/foreign_flags.h"
#include "base/log.h"
#include "base/text.h"
#include "server/json_io.h"

namespace gallop {
namespace {

using Flags = std::vector<Flag>;
using Value = const std::string&;

constexpr int kMaxSlots = 128;
constexpr int kMaxThreads = 1024;
constexpr int kMaxContext = 1 << 26;

auto store(std::string& target) {
  return [&target](Value value) { target = value; };
}

auto store(bool& target) {
  return [&target](Value value) { target = value == "on"; };
}

auto store(int& target, int lowest, int highest) {
  return [=, &target](Value value) { target = parse_number(value, lowest, highest); };
}

// As in llama-server, 0 leaves the model's own value.
template <class T>
auto store_override(std::optional<T>& target) {
  return [&target](Value value) {
    const T number = parse_number<T>(value, 0, 2'000'000'000);
    target = number > 0 ? std::optional(number) : std::nullopt;
  };
}

auto store(TensorType& target) {
  return [&target](Value value) {
    const std::optional<TensorType> type = tensor_type_from_name(value);
    if (!type) fail("the cache type '{}' is not supported", value);
    target = *type;
  };
}

void require_one_of(Value value, std::string_view choices) {
  if (!std::ranges::contains(split(choices, ','), value)) fail("'{}' is not one of {}", value, choices);
}

Flags model_flags(ServeOptions& o) {
  return {
      {"-m --model", "PATH", "LLAMA_ARG_MODEL", "A GGUF file, or a folder of safetensors", store(o.target.path)},
      {"-hf -hfr --hf-repo", "OWNER/REPO[:QUANT]", "LLAMA_ARG_HF_REPO", "A model on Hugging Face",
       store(o.target.hub.repo)},
      {"-hff --hf-file", "FILE", "LLAMA_ARG_HF_FILE", "The exact file in that repository", store(o.target.hub.file)},
      {"-hft --hf-token", "TOKEN", "", "The token for Hugging Face (HF_TOKEN)",
       [&](Value v) { o.target.hub.token = o.draft.hub.token = v; }},
      {"--offline", "", "LLAMA_ARG_OFFLINE", "Download nothing",
       [&](Value v) { o.target.hub.offline = o.draft.hub.offline = v == "on"; }},
  };
}

Flags engine_flags(EngineOptions& o) {
  return {
      {"-c --ctx-size", "N", "LLAMA_ARG_CTX_SIZE", "Tokens of context, shared by all slots (0: the model's own)",
       store(o.context_size, 0, kMaxContext)},
      {"-np --parallel", "N", "LLAMA_ARG_N_PARALLEL", "Requests that run at once (-1: four)",
       [&](Value v) { o.slots = v == "-1" ? EngineOptions().slots : parse_number(v, 1, kMaxSlots); }},
      {"-t --threads", "N", "LLAMA_ARG_THREADS", "Threads (-1: one for each core)",
       [&](Value v) { o.threads = std::max(0, parse_number(v, -1, kMaxThreads)); }},
      {"-dev --device", "NAME", "LLAMA_ARG_DEVICE", "A ggml device to run on (none: Gallop's own CPU kernels)",
       store(o.device)},
      {"-ctk --cache-type-k", "TYPE", "LLAMA_ARG_CACHE_TYPE_K", "The type of cached keys (f16)", store(o.key_type)},
      {"-ctv --cache-type-v", "TYPE", "LLAMA_ARG_CACHE_TYPE_V", "The type of cached values (f16)", store(o.value_type)},
      {"--repack !-nr !--no-repack", "", "LLAMA_ARG_REPACK", "Rearrange the weights for speed as they load (on)",
       store(o.repack)},
      {"--rope-scaling", "KIND", "LLAMA_ARG_ROPE_SCALING_TYPE", "How to extend the context: none, linear or yarn",
       [&](Value v) {
         require_one_of(v, "none, linear, yarn");
         o.rope.scaling = v;
       }},
      {"--rope-scale", "X", "LLAMA_ARG_ROPE_SCALE", "The factor to extend it by", store_override(o.rope.factor)},
      {"--rope-freq-base", "X", "LLAMA_ARG_ROPE_FREQ_BASE", "RoPE's base frequency",
       store_override(o.rope.frequency_base)},
      {"--yarn-orig-ctx", "N", "LLAMA_ARG_YARN_ORIG_CTX", "The context that YaRN extends",
       store_override(o.rope.original_context)},
  };
}

// The types add up, over all uses of the flag; `none` starts afresh.
auto add_draft_sources(std::optional<std::set<DraftSource>>& sources) {
  return [&sources, first = true](Value list) mutable {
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
       "Where drafts come from: auto (all that can run), none, history (or any ngram-* name), recycle, draft-simple, "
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
       "The type of a drafter's cached keys (f16)", store(o.engine.draft_key_type)},
      {"-ctvd --spec-draft-type-v --cache-type-v-draft", "TYPE", "LLAMA_ARG_SPEC_DRAFT_CACHE_TYPE_V",
       "The type of a drafter's cached values (f16)", store(o.engine.draft_value_type)},
      {"-cd --spec-draft-ctx-size --ctx-size-draft", "N", "",
       "The most tokens that a drafter keeps of each request (0: no limit)", store_override(o.engine.draft_window)},
  };
}

template <class T>
Flag number_flag(SamplingParams& params, T SamplingParams::* member, std::string spellings, std::string_view help,
                 std::string variable = "") {
  return {std::move(spellings), std::is_integral_v<T> ? "N" : "X", std::move(variable),
          std::format("{} ({})", help, params.*member), [&params, member](Value value) {
            params.*member = parse_number<T>(value);
            params.validate();
          }};
}

// The first use of the flag replaces the defaults.
auto add_breaker(std::vector<std::string>& breakers) {
  return [&breakers, first = true](Value value) mutable {
    if (std::exchange(first, false) || value == "none") breakers.clear();
    if (value != "none") breakers.push_back(value == "\\n" ? "\n" : value);
  };
}

void add_logit_bias(std::map<Token, float>& biases, std::string_view text) {
  const size_t sign = text.find_first_of("+-");
  if (sign == text.npos) fail("'{}' is not TOKEN+BIAS or TOKEN-BIAS", text);
  biases[parse_number<Token>(text.substr(0, sign))] +=
      parse_number(text.substr(sign), -std::numeric_limits<float>::infinity());
}

Flags sampling_flags(RequestDefaults& o) {
  using P = SamplingParams;
  P& p = o.sampling;
  return {
      {"-n --predict --n-predict", "N", "LLAMA_ARG_N_PREDICT", "The longest reply, in tokens (-1: no limit)",
       [&](Value v) {
         const int limit = parse_number<int>(v);
         o.max_tokens = limit < 0 ? std::nullopt : std::optional(limit);
       }},
      {"-s --seed", "N", "", "The seed (-1: a new one for each request)",
       [&](Value v) { o.seed = parse_number<int64_t>(v); }},
      number_flag(p, &P::temperature, "--temp --temperature", "Temperature; 0 is greedy", "LLAMA_ARG_TEMPERATURE"),
      number_flag(p, &P::dynatemp_range, "--dynatemp-range", "How far the temperature follows the entropy"),
      number_flag(p, &P::dynatemp_exponent, "--dynatemp-exp", "The exponent of that entropy"),
      number_flag(p, &P::top_k, "--top-k", "Keep this many tokens; 0 is off", "LLAMA_ARG_TOP_K"),
      number_flag(p, &P::top_p, "--top-p", "Keep this much probability", "LLAMA_ARG_TOP_P"),
      number_flag(p, &P::min_p, "--min-p", "Keep tokens this likely, relative to the best", "LLAMA_ARG_MIN_P"),
      number_flag(p, &P::typical_p, "--typical --typical-p", "Keep this much probability, by typicality"),
      number_flag(p, &P::top_n_sigma, "--top-n-sigma --top-nsigma", "Keep logits this many deviations from the best"),
      number_flag(p, &P::xtc_probability, "--xtc-probability", "How often to exclude the top choices"),
      number_flag(p, &P::xtc_threshold, "--xtc-threshold", "The probability that makes a top choice"),
      number_flag(p, &P::repeat_last_n, "--repeat-last-n", "Tokens that the penalties count; -1 is all"),
      number_flag(p, &P::repeat_penalty, "--repeat-penalty", "Divides the logit of a token seen",
                  "LLAMA_ARG_REPEAT_PENALTY"),
      number_flag(p, &P::presence_penalty, "--presence-penalty", "Subtracted for a token seen",
                  "LLAMA_ARG_PRESENCE_PENALTY"),
      number_flag(p, &P::frequency_penalty, "--frequency-penalty", "Subtracted for each time that it was seen",
                  "LLAMA_ARG_FREQUENCY_PENALTY"),
      number_flag(p, &P::dry_multiplier, "--dry-multiplier", "The penalty for extending a repeat"),
      number_flag(p, &P::dry_base, "--dry-base", "Its growth with each token of the repeat"),
      number_flag(p, &P::dry_allowed_length, "--dry-allowed-length", "The length of repeat at which it starts"),
      number_flag(p, &P::dry_penalty_last_n, "--dry-penalty-last-n", "Tokens searched for repeats; -1 is all"),
      {"--dry-sequence-breaker", "TEXT", "", "Text that ends a repeat; adds up, and none clears",
       add_breaker(p.dry_sequence_breakers)},
      {"--samplers", "NAME;...", "",
       std::format("The chain ({})", join(p.samplers | std::views::transform(stage_name), ";")),
       [&](Value v) {
         p.samplers = split(v, ';') | std::views::transform(stage_named) | std::ranges::to<std::vector>();
       }},
      {"--sampler-seq --sampling-seq", "LETTERS", "", "The same, by letter (edskypmxt)",
       [&](Value v) { p.samplers = stages_lettered(v); }},
      {"-l --logit-bias", "TOKEN+BIAS", "", "Add to a token's logit, as in 15043+1 or 2-inf",
       [&](Value v) { add_logit_bias(p.logit_bias, v); }},
      {"--ignore-eos", "", "", "Never end the turn", store(p.ignore_eos)},
  };
}

void set_template_variables(ModelOptions& options, const Json& added) {
  Json variables = parse_object(options.template_variables, "the value");
  variables.update(added);
  options.template_variables = to_text(variables);
}

Flags chat_flags(ModelOptions& o) {
  return {
      {"--chat-template", "TEXT", "LLAMA_ARG_CHAT_TEMPLATE", "A Jinja template to replace the model's, or chatml",
       [&](Value v) {
         if (v != "chatml" && !v.contains('{')) fail("the only built-in template is chatml; use --chat-template-file");
         o.chat_template = v == "chatml" ? "" : v;
       }},
      {"--chat-template-file", "PATH", "LLAMA_ARG_CHAT_TEMPLATE_FILE", "The same, from a file",
       [&](Value v) { o.chat_template = read_text_file(v); }},
      {"--chat-template-kwargs", "JSON", "LLAMA_ARG_CHAT_TEMPLATE_KWARGS", "An object of variables for the template",
       [&](Value v) { set_template_variables(o, parse_object(v, "the value")); }},
      {"-rea --reasoning", "on|off|auto", "LLAMA_ARG_REASONING", "Sets the template's enable_thinking",
       [&](Value v) {
         require_one_of(v, "on, off, auto");
         if (v != "auto") set_template_variables(o, {{"enable_thinking", v == "on"}});
       }},
  };
}

// An empty list is an error, or a variable that was left unset would leave the server open.
void add_keys(std::vector<std::string>& keys, const std::vector<std::string>& added) {
  if (added.empty()) fail("it holds no key");
  keys.append_range(added);
}

std::vector<std::string> keys_in_file(Value path) {
  std::vector<std::string> lines = split(read_text_file(path), '\n');
  std::erase_if(lines, [](Value line) { return line.starts_with('#'); });
  return lines;
}

Flags server_flags(ServeOptions& o) {
  return {
      {"--host", "ADDRESS", "LLAMA_ARG_HOST", std::format("The address to listen on ({})", o.host),
       [&](Value v) {
         if (v.empty()) fail("the address is empty");
         o.host = v;
       }},
      {"--port", "N", "LLAMA_ARG_PORT", std::format("The port; 0 takes any free one ({})", o.port),
       store(o.port, 0, 65535)},
      {"-a --alias", "NAME,...", "LLAMA_ARG_ALIAS", "What the API calls the model",
       [&](Value v) { o.model.names = split(v, ','); }},
      {"--api-key", "KEY,...", "LLAMA_API_KEY", "Keys, of which a request must bring one; adds up",
       [&](Value v) { add_keys(o.api_keys, split(v, ',')); }},
      {"--api-key-file", "PATH", "LLAMA_ARG_API_KEY_FILE", "A file with one key on each line",
       [&](Value v) { add_keys(o.api_keys, keys_in_file(v)); }},
      {"--cache-prompt !--no-cache-prompt", "", "LLAMA_ARG_CACHE_PROMPT", "Reuse what earlier prompts computed (on)",
       store(o.model.defaults.cache_prompt)},
      {"--metrics", "", "LLAMA_ARG_ENDPOINT_METRICS", "Serve /metrics, for Prometheus", store(o.metrics)},
      {"-v --verbose --log-verbose", "", "", "Log more", [](Value) { log::set_level(log::Level::kDebug); }},
  };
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
  add("Engine", engine_flags(options.engine));
  add("Speculation", speculation_flags(options));
  add("Sampling (a request's fields override these)", sampling_flags(options.model.defaults));
  add("Chat", chat_flags(options.model));
  add("Accepted, with no effect", ignored_flags());
  add("", refused_flags());
  return all;
}

}  // namespace gallop
