#pragma once

#include <string>
#include <vector>

#include "engine/engine.h"
#include "server/options.h"
#include "weights/hub.h"

namespace gallop {

// A path, or a repository on Hugging Face.
struct ModelSource {
  std::string path;
  HubRequest hub;
};

struct ServeOptions {
  ModelSource target;
  ModelSource draft;
  EngineOptions engine;  // But for its paths.
  ModelOptions model;    // But for what is known only once the model is found.
  std::string host = "127.0.0.1";
  int port = 8080;
  std::vector<std::string> api_keys;
  bool metrics = false;
};

// Finds the models that the flags name, downloading or converting them if need be, and puts their paths in
// `options.engine`.
void locate_models(ServeOptions& options);

// Serves until SIGINT or SIGTERM.
void run_serve(ServeOptions options);

}  // namespace gallop
