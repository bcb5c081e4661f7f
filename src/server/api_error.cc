#include "server/api_error.h"

#include "server/json_io.h"

namespace gallop {
namespace {

// A message may quote the request, which may be huge.
constexpr size_t kMaxMessageBytes = 1000;

std::string_view type_of(int status, ErrorShape shape) {
  const bool anthropic = shape == ErrorShape::kAnthropic;
  switch (status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 413:
      return anthropic ? "request_too_large" : "invalid_request_error";
    case 501:
      return anthropic ? "invalid_request_error" : "not_supported_error";
    case 503:
      return anthropic ? "overloaded_error" : "unavailable_error";
    default:
      if (status < 500) return "invalid_request_error";
      return anthropic ? "api_error" : "server_error";
  }
}

}  // namespace

ApiError::ApiError(int status, const std::string& message)
    : Error(message.substr(0, kMaxMessageBytes)), status_(status) {}

HttpReply ApiError::reply(ErrorShape shape) const {
  const std::string_view type = type_of(status_, shape);
  const Json body = shape == ErrorShape::kAnthropic
                        ? Json{{"type", "error"}, {"error", {{"type", type}, {"message", what()}}}}
                        : Json{{"error", {{"code", status_}, {"message", what()}, {"type", type}}}};
  HttpReply reply{status_, to_text(body)};
  if (status_ == 503) reply.headers.emplace_back("Retry-After", "1");
  // OpenAI's and Anthropic's clients would otherwise retry any status from 500 up.
  if (status_ == 501) reply.headers.emplace_back("X-Should-Retry", "false");
  return reply;
}

HttpReply ApiError::reply_at(std::string_view path) const {
  // The path may still have its --api-prefix.
  const bool anthropic = path.ends_with("/messages") || path.contains("/messages/");
  return reply(anthropic ? ErrorShape::kAnthropic : ErrorShape::kOpenAi);
}

void not_supported(std::string_view feature) {
  throw ApiError(501, std::format("Gallop does not support {}", feature));
}

}  // namespace gallop
