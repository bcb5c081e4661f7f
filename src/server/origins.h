#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/http.h"

namespace gallop {

struct CorsOptions {
  std::vector<std::string> origins;  // As `parse_origin` gives them.
  std::string methods = "GET, POST, DELETE, OPTIONS";
  std::string headers = "*";
  bool credentials = true;
  bool local_names_only = false;  // Even programs need a key to come by a public name.
};

// An origin as a browser would send it, or "*". Throws an Error if `text` is neither.
std::string parse_origin(std::string_view text);

// Which web pages may use the server: its own, and those that are listed. By default, other programs are not affected.
class OriginPolicy {
 public:
  explicit OriginPolicy(CorsOptions options) : options_(std::move(options)) {}

  // Why the request must be refused, if it must. `request.owner` is set.
  std::optional<std::string> objection(const HttpRequest& request) const;
  // Tells the browser who may read the reply.
  void add_headers(const HttpRequest& request, HttpReply& reply) const;

 private:
  bool lists(const std::string& origin) const;

  CorsOptions options_;
};

}  // namespace gallop
