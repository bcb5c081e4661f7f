#include "apps/request_flags.h"

#include <ranges>

#include "base/text.h"
#include "chat/builtin_templates.h"
#include "server/json_io.h"

namespace gallop {
namespace {

template <class T>
Flag number_flag(ServeOptions& options, T SamplingParams::* member, std::string spellings, std::string_view help,
                 std::string variable = "") {
  SamplingParams& params = options.model.defaults.sampling;
  return {std::move(spellings), std::is_integral_v<T> ? "N" : "X", std::move(variable),
          std::format("{} ({})", help, params.*member), [&options, &params, member](FlagValue value) {
            params.*member = parse_number<T>(value);
            params.validate();
            options.flagged_sampling.numbers.emplace_back(member);
          }};
}

// Reads \n, \r, \t and an escaped quote or backslash.
std::string unescaped(std::string_view text) {
  constexpr std::string_view kWritten = "nrt'\"\\", kMeant = "\n\r\t'\"\\";
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    const size_t escape = text[i] == '\\' && i + 1 < text.size() ? kWritten.find(text[i + 1]) : text.npos;
    result += escape == text.npos ? text[i] : kMeant[escape];
    if (escape != text.npos) ++i;
  }
  return result;
}

// The first use of the flag replaces the defaults.
auto add_breaker(std::vector<std::string>& breakers) {
  return [&breakers, first = true](FlagValue value) mutable {
    if (std::exchange(first, false) || value == "none") breakers.clear();
    if (value != "none") breakers.push_back(unescaped(value));
  };
}

void add_logit_bias(std::map<Token, float>& biases, std::string_view text) {
  const size_t sign = text.find_first_of("+-");
  if (sign == text.npos) fail("'{}' is not TOKEN+BIAS or TOKEN-BIAS", text);
  biases[parse_number<Token>(text.substr(0, sign))] +=
      parse_number(text.substr(sign), -std::numeric_limits<float>::infinity());
}

void set_grammar(RequestDefaults& defaults, FlagValue text) {
  defaults.grammar = text;
  defaults.json_schema.clear();
}

void set_schema(RequestDefaults& defaults, FlagValue text) {
  defaults.json_schema = to_text(parse_object(text, "the schema"));
  defaults.grammar.clear();
}

void add_template_variables(ModelOptions& options, FlagValue added) {
  Json variables = parse_object(options.template_variables, "the value");
  variables.update(parse_object(added, "the value"));
  options.template_variables = to_text(variables);
}

Flag loop_flag(std::string_view name, int& target, int lowest, std::string_view help) {
  return {std::format("--reasoning-loop-{}", name), "N", "", std::format("{} ({})", help, target),
          store(target, lowest)};
}

}  // namespace

Flags sampling_flags(ServeOptions& options) {
  using P = SamplingParams;
  RequestDefaults& o = options.model.defaults;
  P& p = o.sampling;
  return {
      {"-n --predict --n-predict", "N", "LLAMA_ARG_N_PREDICT", "The longest reply, in tokens (-1: no limit)",
       [&](FlagValue v) {
         const int limit = parse_number<int>(v);
         o.max_tokens = limit < 0 ? std::nullopt : std::optional(limit);
       }},
      {"-s --seed", "N", "", "The seed (-1: a new one for each request)",
       [&](FlagValue v) { o.seed = parse_number<int64_t>(v); }},
      number_flag(options, &P::temperature, "--temp --temperature", "Temperature; 0 is greedy",
                  "LLAMA_ARG_TEMPERATURE"),
      number_flag(options, &P::dynatemp_range, "--dynatemp-range", "How far the temperature follows the entropy"),
      number_flag(options, &P::dynatemp_exponent, "--dynatemp-exp", "The exponent of that entropy"),
      number_flag(options, &P::top_k, "--top-k", "Keep this many tokens; 0 is off", "LLAMA_ARG_TOP_K"),
      number_flag(options, &P::top_p, "--top-p", "Keep this much probability", "LLAMA_ARG_TOP_P"),
      number_flag(options, &P::min_p, "--min-p", "Keep tokens this likely, relative to the best", "LLAMA_ARG_MIN_P"),
      number_flag(options, &P::typical_p, "--typical --typical-p", "Keep this much probability, by typicality"),
      number_flag(options, &P::top_n_sigma, "--top-n-sigma --top-nsigma",
                  "Keep logits this many deviations from the best"),
      number_flag(options, &P::xtc_probability, "--xtc-probability", "How often to exclude the top choices"),
      number_flag(options, &P::xtc_threshold, "--xtc-threshold", "The probability that makes a top choice"),
      number_flag(options, &P::repeat_last_n, "--repeat-last-n", "Tokens that the penalties count; -1 is all"),
      number_flag(options, &P::repeat_penalty, "--repeat-penalty", "Divides the logit of a token seen",
                  "LLAMA_ARG_REPEAT_PENALTY"),
      number_flag(options, &P::presence_penalty, "--presence-penalty", "Subtracted for a token seen",
                  "LLAMA_ARG_PRESENCE_PENALTY"),
      number_flag(options, &P::frequency_penalty, "--frequency-penalty", "Subtracted for each time that it was seen",
                  "LLAMA_ARG_FREQUENCY_PENALTY"),
      number_flag(options, &P::dry_multiplier, "--dry-multiplier",
                  "DRY: a repeat of n tokens costs this times base^(n - allowed)"),
      number_flag(options, &P::dry_base, "--dry-base", "That base"),
      number_flag(options, &P::dry_allowed_length, "--dry-allowed-length", "That allowed length"),
      number_flag(options, &P::dry_penalty_last_n, "--dry-penalty-last-n", "Tokens searched for repeats; -1 is all"),
      {"--dry-sequence-breaker", "TEXT", "",
       R"(Text that ends a repeat; adds up, in place of the default, and none clears (\n : " *))",
       add_breaker(p.dry_sequence_breakers)},
      number_flag(options, &P::mirostat, "--mirostat",
                  "Mirostat 1 or 2, in place of all but the temperature; 0 is off"),
      number_flag(options, &P::mirostat_tau, "--mirostat-ent", "The surprise that it aims at, in bits"),
      number_flag(options, &P::mirostat_eta, "--mirostat-lr", "How quickly it corrects itself"),
      {"--samplers", "NAME;...", "",
       std::format("The chain ({})", join(p.samplers | std::views::transform(stage_name), ";")),
       [&](FlagValue v) {
         p.samplers = split(v, ';') | std::views::transform(stage_named) | std::ranges::to<std::vector>();
         options.flagged_sampling.chain = true;
       }},
      {"--sampler-seq --sampling-seq", "LETTERS", "", "The same, by letter (edskypmxt)",
       [&](FlagValue v) {
         p.samplers = stages_lettered(v);
         options.flagged_sampling.chain = true;
       }},
      {"-l --logit-bias", "TOKEN+BIAS", "", "Add to a token's logit, as in 15043+1 or 2-inf; adds up",
       [&](FlagValue v) { add_logit_bias(p.logit_bias, v); }},
      {"--ignore-eos", "", "", "Never end the turn", store(p.ignore_eos)},
      {"-r --reverse-prompt", "TEXT", "", "End a reply at this text; adds up",
       [&](FlagValue v) { o.stop.push_back(unescaped(v)); }},
      {"--grammar", "TEXT", "", "A GBNF grammar that replies must follow", [&](FlagValue v) { set_grammar(o, v); }},
      {"--grammar-file", "PATH", "", "The same, from a file", [&](FlagValue v) { set_grammar(o, read_text_file(v)); }},
      {"-j --json-schema", "JSON", "", "A JSON Schema, in place of a grammar", [&](FlagValue v) { set_schema(o, v); }},
      {"-jf --json-schema-file", "PATH", "", "The same, from a file",
       [&](FlagValue v) { set_schema(o, read_text_file(v)); }},
  };
}

Flags chat_flags(ModelOptions& o) {
  return {
      {"--chat-template", "TEXT", "LLAMA_ARG_CHAT_TEMPLATE",
       std::format("A Jinja template to replace the model's, or one of {}", join(builtin_template_names(), ", ")),
       [&](FlagValue v) { o.chat_template = resolve_template(v); }},
      {"--chat-template-file", "PATH", "LLAMA_ARG_CHAT_TEMPLATE_FILE", "The same, from a file",
       [&](FlagValue v) { o.chat_template = read_text_file(v); }},
      {"--chat-template-kwargs", "JSON", "LLAMA_ARG_CHAT_TEMPLATE_KWARGS",
       "An object of variables for the template; adds up", [&](FlagValue v) { add_template_variables(o, v); }},
      {"--prefill-assistant !--no-prefill-assistant", "", "LLAMA_ARG_PREFILL_ASSISTANT",
       "Continue a final message of the assistant (on)", store(o.defaults.prefill_assistant)},
      {"--skip-chat-parsing !--no-skip-chat-parsing", "", "LLAMA_ARG_SKIP_CHAT_PARSING",
       "Leave reasoning and tool calls in the reply's content (off)", store(o.defaults.skip_chat_parsing)},
      {"--spm-infill", "", "", "Put the suffix before the prefix, in /infill", store(o.infill_suffix_first)},
  };
}

Flags reasoning_flags(ReasoningDefaults& o) {
  ReasoningDefaults::LoopGuard& guard = o.loop_guard;
  return {
      {"-rea --reasoning", "[on|off|auto]", "LLAMA_ARG_REASONING",
       "Whether the model thinks (auto: as its template says)",
       [&](FlagValue v) { o.enabled = parse_switch_or_auto(v); }},
      {"--reasoning-format", "KIND", "LLAMA_ARG_THINK",
       "Where the thought goes: auto or deepseek (reasoning_content), none (content) or deepseek-legacy (both)",
       [&](FlagValue v) { o.format = one_of(v, "auto, deepseek, deepseek-legacy, none"); }},
      {"--reasoning-effort", "LEVEL", "LLAMA_ARG_REASONING_EFFORT",
       "A level for the template, such as low (default: its own)",
       [&](FlagValue v) { o.effort = v == "default" ? "" : v; }},
      {"--reasoning-budget", "N", "LLAMA_ARG_THINK_BUDGET", "The longest thought, in tokens (-1: no limit)",
       store(o.budget, -1)},
      {"--reasoning-budget-message", "TEXT", "LLAMA_ARG_THINK_BUDGET_MESSAGE",
       "The last words of a thought that is cut short", store(o.budget_message)},
      {"--reasoning-preserve !--no-reasoning-preserve", "", "LLAMA_ARG_REASONING_PRESERVE",
       "Keep the thoughts of earlier turns in the prompt (as the template says)",
       [&](FlagValue v) { o.preserve = parse_switch(v); }},
      {"--reasoning-loop-guard", "ACTION", "",
       std::format("What ends a thought that repeats itself: force-close, stop or off ({})", guard.action),
       [&](FlagValue v) { guard.action = one_of(v, "force-close, stop, off"); }},
      loop_flag("min-tokens", guard.min_tokens, 0, "The length of thought from which the guard looks"),
      loop_flag("window", guard.window, 1, "The last tokens that it looks at"),
      loop_flag("max-period", guard.max_period, 1, "The longest loop that it looks for"),
      loop_flag("min-coverage", guard.min_coverage, 1, "The tokens that a loop must span"),
      loop_flag("check-interval", guard.check_interval, 1, "The tokens between two looks"),
      loop_flag("interventions", guard.interventions, 0, "How often it closes a thought before it stops the reply"),
  };
}

}  // namespace gallop
