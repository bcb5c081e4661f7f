#include "server/request_fields.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <random>
#include <ranges>

#include "server/api_error.h"
#include "server/json_io.h"

namespace gallop {
namespace {

constexpr size_t kMaxStops = 256;
constexpr size_t kMaxStopBytes = 1024;
constexpr float kBanned = -std::numeric_limits<float>::infinity();

// Fields that we cannot honour, each with the values that ask for nothing.
constexpr std::string_view kUnsupported = R"({
  "tools": [[]], "functions": [[]], "tool_choice": ["auto", "none"],
  "grammar": [""], "json_schema": [], "response_format": [{}, {"type": "text"}],
  "n": [1], "n_cmpl": [1], "best_of": [1], "echo": [false], "suffix": [""],
  "logprobs": [false, 0], "top_logprobs": [0], "n_probs": [0],
  "mirostat": [0], "adaptive_target": [-1], "n_indent": [0], "t_max_predict_ms": [0, -1],
  "thinking_budget_tokens": [-1], "reasoning_budget_tokens": [-1],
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
  return read_strings(value, "samplers") | std::views::transform(stage_named) | std::ranges::to<std::vector>();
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

}  // namespace

Request read_request(const Json& body, const RequestDefaults& defaults, const Tokenizer& tokenizer) {
  refuse_unsupported(body);
  const Json* const stop = find_field(body, "stop");
  return {.sampling = read_sampling(body, defaults, tokenizer),
          .max_tokens = read_max_tokens(body).or_else([&] { return defaults.max_tokens; }),
          .stop = stop ? read_stops(*stop) : std::vector<std::string>(),
          .cache_prompt = field<bool>(body, "cache_prompt").value_or(defaults.cache_prompt),
          .max_draft = read_max_draft(body)};
}

Json settings_json(const Request& request) {
  const SamplingParams& params = request.sampling;
  Json settings = {{"seed", static_cast<int64_t>(params.seed)}};
  for (const NumericParam& param : numeric_params()) {
    std::visit([&](auto member) { settings[param.name] = params.*member; }, param.member);
  }
  settings["dry_sequence_breakers"] = params.dry_sequence_breakers;
  settings["samplers"] = params.samplers | std::views::transform(stage_name) | std::ranges::to<std::vector>();
  settings["ignore_eos"] = params.ignore_eos;
  settings["stop"] = request.stop;
  settings["n_predict"] = request.max_tokens.value_or(-1);
  settings["max_tokens"] = request.max_tokens.value_or(-1);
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

std::vector<Token> read_prompt(const Json& body, const Tokenizer& tokenizer) {
  const Json* prompt = &required_field(body, "prompt");
  // An array with no token id in it is a list of prompts.
  if (prompt->is_array() && !prompt->empty() &&
      std::none_of(prompt->begin(), prompt->end(), std::mem_fn(&Json::is_number))) {
    if (prompt->size() > 1) not_supported("several prompts in one request");
    prompt = &prompt->front();
  }
  return read_tokens(*prompt, "prompt", tokenizer, {.add_special = true});
}

}  // namespace gallop
