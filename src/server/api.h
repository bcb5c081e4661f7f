#pragma once

#include <atomic>
#include <chrono>
#include <memory>

#include "engine/engine.h"
#include "server/http.h"
#include "server/options.h"
#include "server/traffic.h"

namespace gallop {

struct ServedModel;

// The endpoints. They answer 503 until `open` is called, so that the port can open before the model has loaded.
class Api {
 public:
  Api();
  ~Api();

  // Call it once. `engine` must outlive every call of `handle`. Throws an Error for bad options.
  void open(Engine& engine, ModelOptions options);
  // Refuses new requests, waits up to `patience` for those that run or are queued, then ends them with an error.
  void drain(std::chrono::milliseconds patience) { traffic_.drain(patience); }

  // Any thread may call this. Every failure becomes a reply.
  HttpReply handle(const HttpRequest& request);

 private:
  HttpReply route(const HttpRequest& request);

  Traffic traffic_;
  std::unique_ptr<const ServedModel> model_;
  std::atomic<bool> open_ = false;
};

}  // namespace gallop
