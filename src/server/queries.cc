#include "server/queries.h"

#include <utf8proc.h>

#include "server/json_io.h"
#include "server/request_fields.h"

namespace gallop::queries {
namespace {

// Text, or a list of bytes for a piece that is not whole characters.
Json piece_json(std::string_view piece) {
  const std::vector<uint8_t> bytes(piece.begin(), piece.end());
  const bool valid = utf8proc_decompose(bytes.data(), std::ssize(bytes), nullptr, 0, UTF8PROC_STABLE) >= 0;
  return valid ? Json(piece) : Json(bytes);
}

std::string_view spelling(const Tokenizer& tokenizer, Token token) {
  return token == kNoToken ? "" : tokenizer.piece(token);
}

}  // namespace

Json health(const Json& /*body*/, const ServedModel& /*model*/) { return {{"status", "ok"}}; }

Json model_card(const Json& /*body*/, const ServedModel& model) {
  const ModelInfo& info = model.engine.info();
  return {{"id", model.name()},
          {"object", "model"},
          {"created", model.loaded_at},
          {"owned_by", "gallop"},
          {"aliases", model.options.names},
          {"meta",
           {{"n_ctx", info.context_size},
            {"n_ctx_train", info.trained_context},
            {"n_vocab", info.vocabulary_size},
            {"n_embd", info.embedding_width},
            {"n_params", info.parameters},
            {"size", info.file_bytes}}}};
}

Json models(const Json& body, const ServedModel& model) {
  const Json for_ollama = {{"name", model.name()},
                           {"model", model.name()},
                           {"type", "model"},
                           {"capabilities", Json::array({"completion"})},
                           {"details", {{"format", "gguf"}, {"family", model.engine.info().architecture}}}};
  return {{"object", "list"}, {"data", Json::array({model_card(body, model)})}, {"models", Json::array({for_ollama})}};
}

Json props(const Json& /*body*/, const ServedModel& model) {
  const Tokenizer& tokenizer = model.tokenizer();
  Json params = settings_json(read_request(Json::object(), model.options.defaults, tokenizer));
  params["seed"] = model.options.defaults.seed;
  return {{"default_generation_settings", {{"n_ctx", model.engine.info().context_size}, {"params", params}}},
          {"total_slots", model.options.slots},
          {"model_alias", model.name()},
          {"model_path", model.options.path},
          {"chat_template", model.chat_template.source()},
          {"chat_template_caps", {{"supports_tools", false}, {"supports_tool_calls", false}}},
          {"modalities", {{"vision", false}, {"audio", false}}},
          {"bos_token", spelling(tokenizer, tokenizer.bos())},
          {"eos_token", spelling(tokenizer, tokenizer.eos())},
          {"build_info", build_info()},
          {"is_sleeping", false}};
}

Json tokenize(const Json& body, const ServedModel& model) {
  const EncodeOptions options = {.add_special = field<bool>(body, "add_special").value_or(false),
                                 .parse_special = field<bool>(body, "parse_special").value_or(true)};
  const std::vector<Token> tokens = read_tokens(required_field(body, "content"), "content", model.tokenizer(), options);
  if (!field<bool>(body, "with_pieces").value_or(false)) return {{"tokens", tokens}};
  Json pieces = Json::array();
  for (const Token token : tokens) {
    pieces.push_back({{"id", token}, {"piece", piece_json(model.tokenizer().piece(token))}});
  }
  return {{"tokens", std::move(pieces)}};
}

Json detokenize(const Json& body, const ServedModel& model) {
  const Json& tokens = as_array(required_field(body, "tokens"), "tokens");
  return {{"content", model.tokenizer().decode(read_tokens(tokens, "tokens", model.tokenizer(), {}))}};
}

}  // namespace gallop::queries
