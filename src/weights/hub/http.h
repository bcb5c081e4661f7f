#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"

namespace gallop::hub {

// A failure that may pass: a lost connection, or a busy server.
class TransientError : public Error {
 public:
  using Error::Error;
};

struct HttpRequest {
  std::string url;
  std::string token;    // Sent to the URL's own server, and to no other that it redirects to.
  uint64_t offset = 0;  // The first byte wanted.
  // Gets the body piece by piece, starting at `offset` even if the server ignores ranges. May throw.
  std::function<void(std::span<const std::byte>)> receive;
};

// Returns the reply's Link header, if any. Throws unless the status is a success.
std::string http_get(const HttpRequest& request);

// Percent-encodes all but slashes and unreserved characters.
std::string url_path(std::string_view path);

}  // namespace gallop::hub
