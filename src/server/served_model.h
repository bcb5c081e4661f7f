#pragma once

#include <cstdint>
#include <string>

#include "base/json.h"
#include "chat/chat_template.h"
#include "engine/engine.h"
#include "server/options.h"

namespace gallop {

// What the endpoints know of the loaded model. Immutable, but for the engine, which is safe to share.
struct ServedModel {
  ServedModel(Engine& loaded, ModelOptions model_options);

  const std::string& name() const { return options.names.front(); }
  const Tokenizer& tokenizer() const { return engine.tokenizer(); }

  Engine& engine;
  ModelOptions options;
  ChatTemplate chat_template;
  Json template_variables;
  int64_t loaded_at;
};

// Seconds since 1970.
int64_t unix_time();

// Such as "gallop-0.1.0".
std::string build_info();

}  // namespace gallop
