#pragma once

#include <atomic>
#include <memory>
#include <stop_token>

#include "engine/engine.h"
#include "server/http.h"
#include "server/metrics.h"
#include "server/options.h"

namespace gallop {

struct ServedModel;

// The endpoints. They answer 503 until `open` is called, so that the port can open before the model has loaded.
class Api {
 public:
  explicit Api(bool serves_metrics);
  ~Api();

  // Call it once. `engine` must outlive every call of `handle`. Throws an Error for bad options.
  void open(Engine& engine, ModelOptions options);
  // Ends the requests that are running, and any that follow.
  void close() { shutdown_.request_stop(); }

  // Any thread may call this. Every failure becomes a reply.
  HttpReply handle(const HttpRequest& request);

 private:
  HttpReply route(const HttpRequest& request);
  HttpReply metrics_page() const;

  bool serves_metrics_;
  Metrics metrics_;
  std::unique_ptr<const ServedModel> model_;
  std::atomic<bool> open_ = false;
  std::atomic<int> generating_ = 0;
  std::stop_source shutdown_;
};

}  // namespace gallop
