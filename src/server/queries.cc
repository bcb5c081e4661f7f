#include "server/queries.h"

#include "server/attachments.h"
#include "server/json_io.h"
#include "server/request_fields.h"

namespace gallop::queries {
namespace {

std::string_view spelling(const Tokenizer& tokenizer, Token token) {
  return token == kNoToken ? "" : tokenizer.piece(token);
}

bool sees(const ServedModel& model) { return model.engine.projector() != nullptr; }

Json memory_json(const Engine& engine) {
  Json devices = Json::array();
  for (const auto& [device, total, parts] : engine.memory()) {
    Json& entry = devices.emplace_back(Json{{"device", device}, {"total", total}});
    for (const auto& [name, bytes] : parts) entry["parts"][name] = bytes;
  }
  return devices;
}

}  // namespace

Json health(const QueryInput& input) {
  input.traffic.check_admitting();
  return {{"status", "ok"}};
}

Json model_card(const QueryInput& input) {
  const ServedModel& model = input.model;
  const ModelInfo& info = model.engine.info();
  const Json text_only = Json::array({"text"});
  const Json inputs = sees(model) ? Json::array({"text", "image"}) : text_only;
  return {{"id", model.name()},
          {"object", "model"},
          {"created", model.loaded_at},
          {"owned_by", "gallop"},
          {"aliases", model.options.names},
          {"tags", model.options.tags},
          {"architecture", {{"input_modalities", inputs}, {"output_modalities", text_only}}},
          {"meta",
           {{"n_ctx", info.context_size},
            {"n_ctx_train", info.trained_context},
            {"n_vocab", info.vocabulary_size},
            {"n_embd", info.embedding_width},
            {"n_params", info.parameters},
            {"size", info.file_bytes}}}};
}

Json models(const QueryInput& input) {
  const ServedModel& model = input.model;
  const Json for_ollama = {
      {"name", model.name()},
      {"model", model.name()},
      {"type", "model"},
      {"capabilities", sees(model) ? Json::array({"completion", "multimodal"}) : Json::array({"completion"})},
      {"details", {{"format", "gguf"}, {"family", model.engine.info().architecture}}}};
  return {{"object", "list"}, {"data", Json::array({model_card(input)})}, {"models", Json::array({for_ollama})}};
}

// The status never changes, so the stream ends, and tells a browser to be in no hurry to ask again.
HttpReply model_events(const QueryInput& input) {
  const Json data = {{"status", "loaded"}, {"info", model_card(input)}};
  const Json event = {{"model", input.model.name()}, {"event", "status_change"}, {"data", data}};
  return {.stream = [text = data_event(to_text(event)) + "retry: 60000\n\n"](const Send& send) { send(text); }};
}

Json props(const QueryInput& input) {
  const ServedModel& model = input.model;
  const Tokenizer& tokenizer = model.tokenizer();
  Json params = settings_json(read_request(Json::object(), model), tokenizer);
  params["seed"] = model.options.defaults.seed;
  return {{"default_generation_settings", {{"n_ctx", model.engine.info().context_size}, {"params", params}}},
          {"total_slots", model.options.slots},
          {"model_alias", model.name()},
          {"model_path", model.options.path},
          {"chat_template", model.chat.source()},
          {"chat_template_caps", model.chat.capabilities()},
          {"modalities", {{"vision", sees(model)}, {"audio", false}}},
          {"media_marker", kMediaMarker},
          {"memory", memory_json(model.engine)},
          {"endpoint_slots", model.options.endpoints.slots},
          {"endpoint_metrics", model.options.endpoints.metrics},
          {"bos_token", spelling(tokenizer, tokenizer.bos())},
          {"eos_token", spelling(tokenizer, tokenizer.eos())},
          {"build_info", build_info()},
          {"is_sleeping", false}};
}

HttpReply metrics(const QueryInput& input) {
  const ServedModel& model = input.model;
  if (!model.options.endpoints.metrics) throw ApiError(501, "/metrics is off; start the server with --metrics");
  return {.body = input.traffic.metrics().text(model.engine.activity()),
          .content_type = "text/plain; version=0.0.4",
          .headers = {{"Process-Start-Time-Unix", std::to_string(model.loaded_at)}}};
}

Json tokenize(const QueryInput& input) {
  const Json& body = input.body;
  const Tokenizer& tokenizer = input.model.tokenizer();
  const EncodeOptions options = {.add_special = field<bool>(body, "add_special").value_or(false),
                                 .parse_special = field<bool>(body, "parse_special").value_or(true)};
  const std::vector<Token> tokens = read_tokens(required_field(body, "content"), "content", tokenizer, options);
  if (!field<bool>(body, "with_pieces").value_or(false)) return {{"tokens", tokens}};
  Json pieces = Json::array();
  for (const Token token : tokens) pieces.push_back({{"id", token}, {"piece", piece_json(tokenizer.piece(token))}});
  return {{"tokens", std::move(pieces)}};
}

Json detokenize(const QueryInput& input) {
  const Json& tokens = as_array(required_field(input.body, "tokens"), "tokens");
  const Tokenizer& tokenizer = input.model.tokenizer();
  return {{"content", tokenizer.decode(read_tokens(tokens, "tokens", tokenizer, {}))}};
}

Json control(const QueryInput& input) {
  const auto id = required<std::string>(input.body, "id");
  const auto action = required<std::string>(input.body, "action");
  if (action != "reasoning_end") fail("'action' must be reasoning_end, not '{}'", action);
  if (input.traffic.end_thought(id, input.http.owner)) return {{"success", true}};
  return {{"success", false}, {"message", "no running reply that set 'reasoning_control' has this id"}};
}

}  // namespace gallop::queries
