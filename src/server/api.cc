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

constexpr Absent kEmbeddings{"embeddings"}, kReranking{"reranking"}, kLora{"LoRA adapters"}, kRouter{"router mode"},
    kAudio{"audio"};

// The first that fits is taken.
constexpr auto kRoutes = std::to_array<Route>({
    {"POST", "/chat/completions/control", queries::control},
    {"POST", "/tokenize", queries::tokenize},
    {"POST", "/detokenize", queries::detokenize},
    {"GET", "/health", queries::health},
    {"GET", "/props", queries::props},
    {"GET", "/slots", queries::slots},
    {"POST", "/slots/", queries::slot_action},
    {"GET", "/metrics", queries::metrics},
    {"GET", "/models", queries::models},
    {"GET", "/models/sse", queries::model_events},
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
  static const std::vector<Route> routes = [] {
    std::vector<Route> all(kRoutes.begin(), kRoutes.end());
    for (const Dialect& dialect : kDialects) all.append_range(dialect.routes);
    return all;
  }();
  for (const std::string_view path : {request.path, without_version(request.path)}) {
    for (const Route& route : routes) {
      const bool fits = route.path.ends_with('/') ? path.starts_with(route.path) : path == route.path;
      if (fits && request.method == route.method) return route;
    }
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
  if (const auto* generator = std::get_if<Generator>(&handler)) {
    Submission submission = (*generator)(body_of(request, /*may_be_empty=*/false), *model_);
    return relay(std::move(submission), request, model_->engine, traffic_);
  }
  const Json body = body_of(request, /*may_be_empty=*/true);
  const QueryInput input{body, request, *model_, traffic_};
  if (const auto* query = std::get_if<Query>(&handler)) return {.body = to_text((*query)(input))};
  return std::get<RawQuery>(handler)(input);
}

}  // namespace gallop
