#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "server/http.h"
#include "server/origins.h"

namespace gallop {

struct GateOptions {
  std::vector<std::string> keys;  // With none, none is asked for.
  std::string prefix;             // Of every path: empty, or such as "/llm".
  bool serves_page = true;
  CorsOptions cors;
};

// Decides who may call the endpoints, and tells them whose request it is. It hands out the page itself, which needs no
// model.
class Gate {
 public:
  Gate(const GateOptions& options, HttpServer::Handler endpoints);

  // Any thread may call this.
  HttpReply handle(const HttpRequest& request);

 private:
  struct Key {
    std::string digest;
    int owner;
  };

  HttpReply admit(HttpRequest request);
  // The owner that the request's key stands for, or 0 if it has no valid one.
  int owner_of(const HttpRequest& request) const;

  std::vector<Key> keys_;
  std::string prefix_;
  bool serves_page_;
  OriginPolicy origins_;
  HttpServer::Handler endpoints_;
  std::atomic<int64_t> pages_refused_ = 0;
};

}  // namespace gallop
