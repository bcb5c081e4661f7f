#include "server/gate.h"

#include <openssl/crypto.h>

#include <algorithm>
#include <array>

#include "server/api_error.h"
#include "server/json_io.h"
#include "weights/digest.h"

namespace gallop {
namespace {

bool needs_no_key(const HttpRequest& request) {
  constexpr auto kOpen = std::to_array<std::string_view>({"/", "/health", "/v1/health", "/models", "/v1/models"});
  return request.method == "GET" &&
         (std::ranges::contains(kOpen, request.path) || request.path.starts_with("/v1/models/"));
}

HttpReply unauthorised(const HttpRequest& request) {
  constexpr auto kMessage = "Invalid API Key";
  if (!request.path.starts_with("/v1/messages")) return ApiError(401, kMessage).reply();
  return {401, to_text({{"type", "error"}, {"error", {{"type", "authentication_error"}, {"message", kMessage}}}})};
}

// It depends on the key alone, so that a cache on disk keeps its owner when the list of keys changes.
int owner_number(const std::string& digest) {
  return std::max(1, static_cast<int>(std::stoul(digest.substr(0, 8), nullptr, 16) >> 1));
}

}  // namespace

Gate::Gate(const GateOptions& options, HttpServer::Handler endpoints) : endpoints_(std::move(endpoints)) {
  for (const std::string& key : options.keys) key_digests_.push_back(sha256(key));
}

HttpReply Gate::handle(HttpRequest request) const {
  if (!key_digests_.empty()) {
    request.owner = owner_of(request);
    if (request.owner == 0 && !needs_no_key(request)) return unauthorised(request);
  }
  return endpoints_(request);
}

int Gate::owner_of(const HttpRequest& request) const {
  constexpr std::string_view kScheme = "Bearer ";
  const std::string authorization = request.header("Authorization");
  const std::string bearer = authorization.starts_with(kScheme) ? authorization.substr(kScheme.size()) : "";
  // Digests have one length, so the time that this takes says nothing of a key, not even how long it is.
  for (const std::string& given : {sha256(bearer), sha256(request.header("X-Api-Key"))}) {
    for (const std::string& digest : key_digests_) {
      if (CRYPTO_memcmp(given.data(), digest.data(), digest.size()) == 0) return owner_number(digest);
    }
  }
  return 0;
}

}  // namespace gallop
