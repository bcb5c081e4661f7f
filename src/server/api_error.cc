#include "server/api_error.h"

#include "server/json_io.h"

namespace gallop {
namespace {

// A message may quote the request, which may be huge.
constexpr size_t kMaxMessageBytes = 1000;

std::string_view type_of(int status) {
  switch (status) {
    case 401:
      return "authentication_error";
    case 404:
      return "not_found_error";
    case 501:
      return "not_supported_error";
    case 503:
      return "unavailable_error";
    default:
      return status < 500 ? "invalid_request_error" : "server_error";
  }
}

}  // namespace

HttpReply ApiError::reply() const {
  const std::string_view message = std::string_view(what()).substr(0, kMaxMessageBytes);
  return {status_, to_text({{"error", {{"code", status_}, {"message", message}, {"type", type_of(status_)}}}})};
}

void not_supported(std::string_view feature) {
  throw ApiError(501, std::format("Gallop does not support {}", feature));
}

}  // namespace gallop
