#include "server/api.h"

#include <array>
#include <variant>

#include "base/log.h"
#include "server/api_error.h"
#include "server/dialects/dialects.h"
#include "server/json_io.h"
#include "server/queries.h"
#include "server/relay.h"

namespace gallop {
namespace {

struct MetricsPage {};

struct Absent {
  std::string_view feature;
};

struct Route {
  std::string_view method;
  std::string_view path;  // One that ends in a slash takes anything after it.
  std::variant<Query, Dialect, MetricsPage, Absent> handler;
};

constexpr Absent kEmbeddings{"embeddings"}, kReranking{"reranking"}, kLora{"LoRA adapters"}, kRouter{"router mode"},
    kAudio{"audio"};

// Each is served with and without a leading /v1. The first that fits is taken.
constexpr auto kRoutes = std::to_array<Route>({
    {"POST", "/chat/completions", openai_chat},
    {"POST", "/responses", openai_responses},
    {"POST", "/messages", anthropic_messages},
    {"POST", "/v1/completions", openai_completion},
    {"POST", "/completions", native_completion},
    {"POST", "/completion", native_completion},
    {"POST", "/infill", native_infill},

    {"POST", "/chat/completions/input_tokens", queries::chat_tokens},
    {"POST", "/responses/input_tokens", queries::responses_tokens},
    {"POST", "/messages/count_tokens", queries::messages_tokens},
    {"POST", "/chat/completions/control", queries::control},
    {"POST", "/apply-template", queries::apply_template},
    {"POST", "/tokenize", queries::tokenize},
    {"POST", "/detokenize", queries::detokenize},
    {"GET", "/health", queries::health},
    {"GET", "/props", queries::props},
    {"GET", "/slots", queries::slots},
    {"POST", "/slots/", queries::slot_action},
    {"GET", "/metrics", MetricsPage()},
    {"GET", "/models", queries::models},
    {"GET", "/models/sse", kRouter},
    {"GET", "/models/", queries::model_card},

    {"POST", "/models", kRouter},
    {"POST", "/models/", kRouter},
    {"DELETE", "/models", kRouter},
    {"POST", "/embedding", kEmbeddings},
    {"POST", "/embeddings", kEmbeddings},
    {"POST", "/rerank", kReranking},
    {"POST", "/reranking", kReranking},
    {"GET", "/lora-adapters", kLora},
    {"POST", "/lora-adapters", kLora},
    {"POST", "/audio/", kAudio},
    {"POST", "/props", Absent{"changing its properties while it runs"}},
});

std::string_view without_version(std::string_view path) { return path.starts_with("/v1/") ? path.substr(3) : path; }

const Route& find_route(const HttpRequest& request) {
  for (const Route& route : kRoutes) {
    const auto fits = [&](std::string_view path) {
      return route.path.ends_with('/') ? path.starts_with(route.path) : path == route.path;
    };
    if (request.method == route.method && (fits(request.path) || fits(without_version(request.path)))) return route;
  }
  throw ApiError(404, std::format("there is no endpoint {} {}", request.method, request.path));
}

Json body_of(const HttpRequest& request, bool may_be_empty) {
  const std::string text = request.method == "POST" ? request.read_body() : "";
  return text.empty() && may_be_empty ? Json::object() : parse_object(text, "the request body");
}

HttpReply refusal(const HttpRequest& request, const ApiError& error) {
  log::debug("{} {}: status {}", request.method, request.path, error.status());  // The message may quote a prompt.
  return error.reply_at(request.path);
}

}  // namespace

Api::Api() = default;
Api::~Api() = default;

void Api::open(Engine& engine, ModelOptions options) {
  model_ = std::make_unique<const ServedModel>(engine, std::move(options));
  open_ = true;
}

HttpReply Api::handle(const HttpRequest& request) {
  try {
    return route(request);
  } catch (const ApiError& error) {
    return refusal(request, error);
  } catch (const Error& error) {
    return refusal(request, ApiError(400, error.what()));
  } catch (const std::exception& error) {
    log::error("{} {}: {}", request.method, request.path, error.what());
    return refusal(request, ApiError(500, error.what()));
  }
}

HttpReply Api::route(const HttpRequest& request) {
  const auto& handler = find_route(request).handler;
  if (const auto* absent = std::get_if<Absent>(&handler)) not_supported(absent->feature);
  if (!open_) throw ApiError(503, "Loading model");
  if (const auto* query = std::get_if<Query>(&handler)) {
    return {.body = to_text((*query)({body_of(request, /*may_be_empty=*/true), request, *model_, traffic_}))};
  }
  if (const auto* dialect = std::get_if<Dialect>(&handler)) {
    Submission submission = (*dialect)(body_of(request, /*may_be_empty=*/false), *model_);
    return relay(std::move(submission), request, model_->engine, traffic_);
  }
  if (!model_->options.endpoints.metrics) throw ApiError(501, "/metrics is off; start the server with --metrics");
  return {.body = traffic_.metrics().text(model_->engine.activity()), .content_type = "text/plain; version=0.0.4"};
}

}  // namespace gallop
