#include "server/api.h"

#include <algorithm>
#include <array>
#include <variant>

#include "base/log.h"
#include "server/api_error.h"
#include "server/json_io.h"
#include "server/queries.h"
#include "server/relay.h"

namespace gallop {
namespace {

// Requests that run or wait. It leaves connections free for /health.
constexpr int kMaxGenerating = kMaxConnections * 3 / 4;

using Query = Json (*)(const Json& body, const ServedModel& model);

struct MetricsPage {};

struct Route {
  std::string_view method;
  std::string_view path;  // One that ends in a slash takes anything after it.
  std::variant<Query, Dialect, MetricsPage> handler;
};

constexpr auto kRoutes = std::to_array<Route>({
    {"GET", "/health", queries::health},
    {"GET", "/v1/health", queries::health},
    {"GET", "/models", queries::models},
    {"GET", "/v1/models", queries::models},
    {"GET", "/v1/models/", queries::model_card},
    {"GET", "/props", queries::props},
    {"GET", "/metrics", MetricsPage()},
    {"POST", "/tokenize", queries::tokenize},
    {"POST", "/detokenize", queries::detokenize},
    {"POST", "/completion", native_completion},
    {"POST", "/completions", native_completion},
    {"POST", "/v1/completions", openai_completion},
    {"POST", "/chat/completions", openai_chat},
    {"POST", "/v1/chat/completions", openai_chat},
});

const Route& find_route(const HttpRequest& request) {
  for (const Route& route : kRoutes) {
    const bool here = route.path.ends_with('/') ? request.path.starts_with(route.path) : request.path == route.path;
    if (here && request.method == route.method) return route;
  }
  throw ApiError(404, std::format("there is no endpoint {} {}", request.method, request.path));
}

// Counts a request for as long as any copy of the result lives.
std::shared_ptr<void> take_place(std::atomic<int>& count) {
  const bool full = ++count > kMaxGenerating;
  std::shared_ptr<void> place(nullptr, [&count](void*) { --count; });
  if (full) throw ApiError(503, std::format("the queue is full, with {} requests", kMaxGenerating));
  return place;
}

HttpReply overflow_reply(const ContextOverflow& overflow, const ReplyFormat& format) {
  return {400, to_text({{"error",
                         {{"code", 400},
                          {"message", format.overflow_message(overflow)},
                          {"type", "exceed_context_size_error"},
                          {"n_prompt_tokens", overflow.prompt_tokens},
                          {"n_ctx", overflow.context_size}}}})};
}

}  // namespace

Api::Api(bool serves_metrics) : serves_metrics_(serves_metrics) {}

Api::~Api() = default;

void Api::open(Engine& engine, ModelOptions options) {
  model_ = std::make_unique<const ServedModel>(engine, std::move(options));
  open_ = true;
}

HttpReply Api::handle(const HttpRequest& request) {
  try {
    return route(request);
  } catch (const ApiError& error) {
    log::debug("{} {}: {}", request.method, request.path, error.what());
    return error.reply();
  } catch (const Error& error) {
    log::debug("{} {}: {}", request.method, request.path, error.what());
    return ApiError(400, error.what()).reply();
  } catch (const std::exception& error) {
    log::error("{} {}: {}", request.method, request.path, error.what());
    return ApiError(500, error.what()).reply();
  }
}

HttpReply Api::route(const HttpRequest& request) {
  const Route& route = find_route(request);
  if (!open_) throw ApiError(503, "Loading model");
  if (std::holds_alternative<MetricsPage>(route.handler)) return metrics_page();
  const Json body = route.method == "POST" ? parse_object(request.read_body(), "the request body") : Json::object();
  if (const Query* query = std::get_if<Query>(&route.handler)) return {.body = to_text((*query)(body, *model_))};

  const bool stream = field<bool>(body, "stream").value_or(false);
  const std::shared_ptr<void> place = take_place(generating_);
  Submission submission = std::get<Dialect>(route.handler)(body, *model_);
  submission.request.owner = request.owner;
  try {
    Generation generation = model_->engine.submit(std::move(submission.request));
    const auto relay = std::make_shared<Relay>(std::move(generation), std::move(submission.format), request.client_left,
                                               shutdown_.get_token(), metrics_);
    if (!stream) return relay->collect();
    return {.stream = [relay, place](const Send& send) { relay->stream(send); }};
  } catch (const ContextOverflow& overflow) {
    return overflow_reply(overflow, *submission.format);
  }
}

HttpReply Api::metrics_page() const {
  if (!serves_metrics_) throw ApiError(501, "/metrics is off; start the server with --metrics");
  return {.body = metrics_.text(model_->engine.activity()), .content_type = "text/plain; version=0.0.4"};
}

}  // namespace gallop
