#include "server/api_error.h"

#include <algorithm>

#include "server/dialects/dialects.h"
#include "server/json_io.h"

namespace gallop {
namespace {

// A message may quote the request, which may be huge.
constexpr size_t kMaxMessageBytes = 1000;

}  // namespace

ApiError::ApiError(int status, const std::string& message)
    : Error(message.substr(0, kMaxMessageBytes)), status_(status) {}

std::string_view ApiError::type() const {
  switch (status_) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 501:
      return "not_supported_error";
    case 503:
      return "unavailable_error";
    default:
      return status_ < 500 ? "invalid_request_error" : "server_error";
  }
}

HttpReply ApiError::reply() const {
  HttpReply reply{status_, to_text({{"error", {{"code", status_}, {"message", what()}, {"type", type()}}}})};
  if (status_ == 503) reply.headers.emplace_back("Retry-After", "1");
  // OpenAI's and Anthropic's clients would otherwise retry any status from 500 up.
  if (status_ == 501) reply.headers.emplace_back("X-Should-Retry", "false");
  return reply;
}

HttpReply ApiError::reply_at(std::string_view path) const {
  // The path may still have its --api-prefix.
  const auto covers = [&](const Route& route) {
    return path.ends_with(route.path) || path.contains(std::format("{}/", route.path));
  };
  for (const Dialect& dialect : kDialects) {
    if (dialect.word_error != nullptr && std::ranges::any_of(dialect.routes, covers)) return dialect.word_error(*this);
  }
  return reply();
}

void not_supported(std::string_view feature) {
  throw ApiError(501, std::format("Gallop does not support {}", feature));
}

}  // namespace gallop
