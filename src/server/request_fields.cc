#include "server/request_fields.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <random>
#include <ranges>

#include "chat/grammar/reply_grammar.h"
#include "chat/grammar/schema.h"
#include "server/api_error.h"
#include "server/json_io.h"

namespace gallop {
namespace {

constexpr size_t kMaxStops = 256;
constexpr size_t kMaxStopBytes = 1024;
constexpr int kMaxChoices = 128;
constexpr int kMaxAlternatives = 1024;
constexpr float kBanned = -std::numeric_limits<float>::infinity();

// Fields that we cannot honour, each with the values that ask for nothing.
constexpr std::string_view kUnsupported = R"({
  "functions": [[]], "best_of": [1], "echo": [false], "suffix": [""],
  "grammar_lazy": [false], "reasoning_budget_end_tags": [[]],
  "adaptive_target": [-1], "n_indent": [0], "t_max_predict_ms": [0, -1],
  "lora": [[]], "image_data": [[]]
})";

void refuse_unsupported(const Json& body) {
  static const Json unsupported = Json::parse(kUnsupported);
  for (const auto& [name, harmless] : unsupported.items()) {
    const Json* const value = find_field(body, name);
    if (value && std::find(harmless.begin(), harmless.end(), *value) == harmless.end()) {
      not_supported(std::format("the request field '{}'", name));
    }
  }
}

std::vector<std::string> read_strings(const Json& value, std::string_view name) {
  if (value.is_string()) return {value.get<std::string>()};
  std::vector<std::string> strings;
  for (const Json& item : as_array(value, name)) strings.push_back(as<std::string>(item, name));
  return strings;
}

std::vector<std::string> read_stops(const Json& value) {
  std::vector<std::string> stops = read_strings(value, "stop");
  std::erase(stops, "");
  if (stops.size() > kMaxStops || std::ranges::any_of(stops, [](const auto& s) { return s.size() > kMaxStopBytes; })) {
    fail("'stop' may hold at most {} strings of {} bytes", kMaxStops, kMaxStopBytes);
  }
  return stops;
}

std::vector<Stage> read_samplers(const Json& value) {
  if (value.is_string()) return stages_lettered(value.get<std::string>());
  // Clients list these in their default chains. The first is gone from llama-server, and the second needs a target.
  const auto does_anything = [](const std::string& name) { return name != "tfs_z" && name != "adaptive_p"; };
  return read_strings(value, "samplers") | std::views::filter(does_anything) | std::views::transform(stage_named) |
         std::ranges::to<std::vector>();
}

// A key of OpenAI's form of `logit_bias`: a token id in digits, or else text.
Json bias_target(const std::string& key) {
  Token token = 0;
  const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), token);
  return error == std::errc() && end == key.data() + key.size() ? Json(token) : Json(key);
}

void read_logit_bias(const Json& value, const Tokenizer& tokenizer, std::map<Token, float>& biases) {
  const auto add = [&](const Json& target, const Json& bias) {
    for (const Token token : read_tokens(Json::array({target}), "logit_bias", tokenizer, {.parse_special = false})) {
      biases[token] += bias == false ? kBanned : as<float>(bias, "logit_bias");
    }
  };
  if (value.is_object()) {
    for (const auto& [key, bias] : value.items()) add(bias_target(key), bias);
    return;
  }
  for (const Json& pair : as_array(value, "logit_bias")) {
    if (!pair.is_array() || pair.size() != 2) fail("each item of 'logit_bias' must be [token, bias]");
    add(pair[0], pair[1]);
  }
}

uint64_t resolve_seed(int64_t seed) {
  // llama-server's seeds have 32 bits, so its clients also write -1 as 4294967295.
  const bool random = seed == -1 || seed == std::numeric_limits<uint32_t>::max();
  return random ? std::random_device()() >> 1 : seed;
}

SamplingParams read_sampling(const Json& body, const RequestDefaults& defaults, const Tokenizer& tokenizer) {
  SamplingParams params = defaults.sampling;
  for (const NumericParam& param : numeric_params()) {
    const auto read = [&]<class T>(T SamplingParams::* member) {
      params.*member = field<T>(body, param.name).value_or(params.*member);
    };
    std::visit(read, param.member);
  }
  params.seed = resolve_seed(field<int64_t>(body, "seed").value_or(defaults.seed));
  params.ignore_eos = field<bool>(body, "ignore_eos").value_or(params.ignore_eos);
  if (const Json* value = find_field(body, "samplers")) params.samplers = read_samplers(*value);
  if (const Json* value = find_field(body, "dry_sequence_breakers")) {
    params.dry_sequence_breakers = read_strings(*value, "dry_sequence_breakers");
  }
  if (const Json* value = find_field(body, "logit_bias")) {
    params.logit_bias.clear();
    read_logit_bias(*value, tokenizer, params.logit_bias);
  }
  return params;
}

std::optional<int> read_max_tokens(const Json& body) {
  for (const std::string_view name : {"n_predict", "max_completion_tokens", "max_tokens"}) {
    if (const std::optional<int> limit = field<int>(body, name); limit >= 0) return limit;
  }
  return std::nullopt;
}

std::optional<int> read_max_draft(const Json& body) {
  const Json* const nested = find_field(body, "speculative");
  const std::optional<int> depth = nested ? field<int>(*nested, "n_max") : field<int>(body, "speculative.n_max");
  if (depth && *depth < 0) fail("'speculative.n_max' may not be negative");
  return depth;
}

std::optional<int> read_slot(const Json& body, const ServedModel& model) {
  const int slot = field<int>(body, "id_slot").value_or(-1);
  if (slot >= model.options.slots) fail("'id_slot' is {}, but there are {} slots", slot, model.options.slots);
  return slot >= 0 ? std::optional(slot) : std::nullopt;
}

// Loosening a misspelt type would leave the answer with no constraint at all.
void check_schema_type(const Json& schema) {
  const Json* const types = find_field(schema, "type");
  if (types == nullptr) return;
  for (const std::string& type : read_strings(*types, "json_schema.type")) {
    if (!std::ranges::contains(ebnf::kTypes, type))
      fail("the schema's type '{}' is not one of {}", type, join(ebnf::kTypes, ", "));
  }
}

// OpenAI's chat API has the schema one level further down than the others.
std::optional<Json> read_response_format(const Json& format) {
  const std::string type = field<std::string>(format, "type").value_or("text");
  if (!one_of<bool>(type, "response_format.type", {{"text", false}, {"json_object", true}, {"json_schema", true}})) {
    return std::nullopt;
  }
  const Json* schema = find_field(object_field(format, "json_schema"), "schema");
  if (!schema) schema = find_field(format, "schema");
  return std::make_optional<Json>(schema ? *schema : Json{{"type", "object"}});
}

}  // namespace

Request read_request(const Json& body, const ServedModel& model) {
  const RequestDefaults& defaults = model.options.defaults;
  refuse_unsupported(body);
  const Json* const stop = find_field(body, "stop");
  Request request{.sampling = read_sampling(body, defaults, model.tokenizer()),
                  .max_tokens = read_max_tokens(body).or_else([&] { return defaults.max_tokens; }),
                  .stop = stop ? read_stops(*stop) : defaults.stop,
                  .cache_prompt = field<bool>(body, "cache_prompt").value_or(defaults.cache_prompt),
                  .max_draft = read_max_draft(body)};
  if (field<int>(body, "n_probs") > 0) request.chances = read_chances(body, "n_probs");
  request.reports_progress = field<bool>(body, "return_progress").value_or(false);
  request.slot = read_slot(body, model);
  return request;
}

ChancesWanted read_chances(const Json& body, std::string_view count_name) {
  const int best = field<int>(body, count_name).value_or(0);
  if (best < 0 || best > kMaxAlternatives) fail("'{}' must be between 0 and {}", count_name, kMaxAlternatives);
  return {best, field<bool>(body, "post_sampling_probs").value_or(false)};
}

Delivery read_delivery(const Json& body, const ServedModel& model) {
  const float seconds = field<float>(body, "sse_ping_interval").value_or(model.options.defaults.sse_ping_interval);
  return {.streamed = field<bool>(body, "stream").value_or(false),
          .longest_silence = seconds > 0 ? std::optional(std::chrono::duration<float>(seconds)) : std::nullopt,
          .controllable = field<bool>(body, "reasoning_control").value_or(false)};
}

Constraint read_constraint(const Json& body, const ServedModel& model) {
  Constraint asked{read_response_format(object_field(body, "response_format")),
                   field<std::string>(body, "grammar").value_or("")};
  if (const Json* schema = find_field(body, "json_schema"); schema && !asked.schema) asked.schema.emplace(*schema);
  if (asked.schema && !asked.schema->is_boolean()) check_schema_type(as_object(*asked.schema, "json_schema"));
  if (asked.schema && !asked.grammar.empty()) fail("give a 'grammar' or a JSON schema, not both");
  if (asked.schema || find_field(body, "grammar")) return asked;
  return {model.chat_defaults.response_schema, model.chat_defaults.grammar};
}

Guidance read_guidance(const Json& body, const ServedModel& model) {
  const auto [schema, grammar] = read_constraint(body, model);
  return {.grammar = reply_grammar(model.grammars, {.schema = schema, .gbnf = grammar})};
}

Submission submit_prompts(const Json& body, std::vector<std::vector<Token>> prompts, const ServedModel& model) {
  Submission submission{.request = read_request(body, model),
                        .prompts = std::move(prompts),
                        .choices_per_prompt = read_choice_count(body),
                        .delivery = read_delivery(body, model)};
  submission.request.guidance = read_guidance(body, model);
  return submission;
}

int read_choice_count(const Json& body) {
  const int count = field<int>(body, "n_cmpl").or_else([&] { return field<int>(body, "n"); }).value_or(1);
  if (count < 1 || count > kMaxChoices) fail("'n' must be between 1 and {}", kMaxChoices);
  return count;
}

Json settings_json(const SamplingParams& params, std::optional<int> max_tokens) {
  Json settings = {{"seed", static_cast<int64_t>(params.seed)}};
  for (const NumericParam& param : numeric_params()) {
    std::visit([&](auto member) { settings[param.name] = params.*member; }, param.member);
  }
  settings["dry_sequence_breakers"] = params.dry_sequence_breakers;
  settings["samplers"] = params.samplers | std::views::transform(stage_name) | std::ranges::to<std::vector>();
  settings["ignore_eos"] = params.ignore_eos;
  settings["n_predict"] = max_tokens.value_or(-1);
  settings["max_tokens"] = max_tokens.value_or(-1);
  return settings;
}

Json settings_json(const Request& request, const Tokenizer& tokenizer) {
  Json settings = settings_json(request.sampling, request.max_tokens);
  settings["stop"] = request.stop;
  settings["n_probs"] = request.chances ? request.chances->best : 0;
  settings["adaptive_target"] = -1;  // Off. Clients read these two to fill their forms.
  settings["adaptive_decay"] = 0.9;
  Json& biases = settings["logit_bias"] = Json::array();
  for (const auto& [token, bias] : effective_bias(request.sampling, tokenizer, request.guidance.grammar != nullptr)) {
    biases.push_back({{"bias", bias}, {"token", token}});  // A ban is null.
  }
  return settings;
}

std::vector<Token> read_tokens(const Json& value, std::string_view name, const Tokenizer& tokenizer,
                               EncodeOptions options) {
  if (value.is_string()) return tokenizer.encode(value.get_ref<const std::string&>(), options);
  if (!value.is_array()) fail("'{}' must be a string, or an array of token ids and strings", name);
  std::vector<Token> tokens;
  for (const Json& item : value) {
    if (item.is_string()) {
      tokens.append_range(tokenizer.encode(item.get_ref<const std::string&>(), options));
    } else {
      tokens.push_back(as<int>(item, name));
      if (tokens.back() < 0 || tokens.back() >= tokenizer.size()) {
        fail("'{}' has the token id {}, but the vocabulary has {} tokens", name, to_text(item), tokenizer.size());
      }
    }
    options.add_special = false;
  }
  return tokens;
}

std::vector<std::vector<Token>> read_prompts(const Json& body, const Tokenizer& tokenizer) {
  const Json& prompt = required_field(body, "prompt");
  const auto read = [&](const Json& one) {
    if (!one.is_object()) return read_tokens(one, "prompt", tokenizer, {.add_special = true});
    if (const Json* images = find_field(one, "multimodal_data"); images && !images->empty()) {
      not_supported("'multimodal_data' here");
    }
    return tokenizer.encode(required<std::string>(one, "prompt_string"), {.add_special = true});
  };
  // An array with no token id in it is a list of prompts.
  if (!prompt.is_array() || prompt.empty() ||
      std::any_of(prompt.begin(), prompt.end(), std::mem_fn(&Json::is_number))) {
    return {read(prompt)};
  }
  if (prompt.size() * read_choice_count(body) > kMaxChoices)
    fail("the prompts times 'n' may be at most {}", kMaxChoices);
  return prompt | std::views::transform(read) | std::ranges::to<std::vector>();
}

}  // namespace gallop
