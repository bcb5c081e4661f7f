#include "server/gate.h"

#include <openssl/crypto.h>

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "server/api_error.h"
#include "server/page/page.h"
#include "weights/digest.h"

namespace gallop {
namespace {

// Enough to explain a client that does not work, and too few for a web page to fill the log.
constexpr int kLoudRefusals = 10;

bool is_health_check(const HttpRequest& request) {
  return request.method == "GET" && (request.path == "/health" || request.path == "/v1/health");
}

bool is_model_list(const HttpRequest& request) {
  return request.method == "GET" &&
         (request.path == "/models" || request.path == "/v1/models" || request.path.starts_with("/v1/models/"));
}

// It depends on the key alone, so that a cache on disk keeps its owner when the list of keys changes.
int owner_number(const std::string& key) {
  return std::max(1, static_cast<int>(std::stoul(sha256(key).substr(0, 8), nullptr, 16) >> 1));
}

std::string bearer_token(const HttpRequest& request) {
  constexpr std::string_view kScheme = "bearer ";
  const std::string value = request.header("Authorization");
  return lower_case(value.substr(0, kScheme.size())) == kScheme ? value.substr(kScheme.size()) : "";
}

}  // namespace

Gate::Gate(const GateOptions& options, HttpServer::Handler endpoints)
    : prefix_(options.prefix),
      serves_page_(options.serves_page),
      origins_(options.cors),
      endpoints_(std::move(endpoints)) {
  for (const std::string& key : options.keys) keys_.push_back({sha256(as_received(key)), owner_number(key)});
}

HttpReply Gate::handle(const HttpRequest& request) {
  HttpReply reply = admit(request);
  origins_.add_headers(request, reply);
  return reply;
}

HttpReply Gate::admit(HttpRequest request) {
  if (!prefix_.empty() && request.path == prefix_) return {.status = 307, .headers = {{"Location", prefix_ + "/"}}};
  if (!request.path.starts_with(prefix_ + "/")) {
    return ApiError(404, std::format("every path of this server starts with {}/", prefix_)).reply_at(request.path);
  }
  request.path.remove_prefix(prefix_.size());
  request.owner = owner_of(request);

  if (request.over_limit && !is_health_check(request)) {
    HttpReply reply =
        ApiError(429, std::format("the limit of {} connections is reached", kMaxConnections)).reply_at(request.path);
    reply.headers.emplace_back("Retry-After", "1");
    return reply;
  }
  const bool holds_no_data = asks_for_page(request) || is_health_check(request);
  const bool is_preflight = request.method == "OPTIONS";  // A browser sends it without the key.
  if (!keys_.empty() && request.owner == 0 && !holds_no_data && !is_preflight && !is_model_list(request)) {
    HttpReply reply = ApiError(401, "Invalid API Key").reply_at(request.path);
    reply.headers.emplace_back("WWW-Authenticate", "Bearer");
    return reply;
  }
  if (const auto objection = holds_no_data ? std::nullopt : origins_.objection(request)) {
    log::write(pages_refused_++ < kLoudRefusals ? log::Level::kWarning : log::Level::kDebug, *objection);
    return ApiError(403, *objection).reply_at(request.path);
  }
  if (is_preflight) return {.status = 204};
  if (serves_page_ && asks_for_page(request)) return page_file(request);
  return endpoints_(request);
}

int Gate::owner_of(const HttpRequest& request) const {
  if (keys_.empty()) return 0;
  // Digests have one length, so the time that this takes says nothing of a key, not even how long it is.
  for (const std::string& given : {sha256(bearer_token(request)), sha256(request.header("X-Api-Key"))}) {
    for (const Key& key : keys_) {
      if (CRYPTO_memcmp(given.data(), key.digest.data(), given.size()) == 0) return key.owner;
    }
  }
  return 0;
}

}  // namespace gallop
