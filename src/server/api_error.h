#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "server/http.h"

namespace gallop {

// A refusal with its own HTTP status. Any other Error that a request causes is a 400.
class ApiError : public Error {
 public:
  ApiError(int status, const std::string& message);

  int status() const { return status_; }
  // Such as "not_found_error".
  std::string_view type() const;
  // {"error": {"code", "message", "type"}}, which is also how a stream reports a failure.
  HttpReply reply() const;
  // In the shape of the API that the path belongs to.
  HttpReply reply_at(std::string_view path) const;

 private:
  int status_;
};

// Refuses a request that we would otherwise answer differently from what it asks.
[[noreturn]] void not_supported(std::string_view feature);

}  // namespace gallop
