#pragma once

#include <string>

#include "apps/recommended_sampling.h"
#include "base/log.h"
#include "engine/engine.h"
#include "server/gate.h"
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
  HttpOptions http;
  GateOptions gate;
  int drain_seconds = 30;
  bool unified_context = true;
  bool uses_projector = true;
  FlaggedSampling flagged_sampling;
  log::Style log_style;
};

// Finds the models that the flags name, downloading or converting them if need be, and fills in the options
// that depend on them or on several flags.
void locate_models(ServeOptions& options);

// Serves until SIGINT or SIGTERM.
void run_serve(ServeOptions options);

}  // namespace gallop
