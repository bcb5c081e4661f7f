#pragma once

#include <string>
#include <vector>

#include "server/http.h"

namespace gallop {

struct GateOptions {
  std::vector<std::string> keys;  // With none, none is asked for.
};

// Decides who may call the endpoints, and tells them whose request it is.
class Gate {
 public:
  Gate(const GateOptions& options, HttpServer::Handler endpoints);

  // Any thread may call this.
  HttpReply handle(HttpRequest request) const;

 private:
  // The owner that the request's key stands for, or 0 if it has no valid one.
  int owner_of(const HttpRequest& request) const;

  std::vector<std::string> key_digests_;
  HttpServer::Handler endpoints_;
};

}  // namespace gallop
