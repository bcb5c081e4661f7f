#pragma once

#include <cstdint>
#include <string>

#include "base/json.h"
#include "chat/chat.h"
#include "engine/engine.h"
#include "sampling/grammar_compiler.h"
#include "server/options.h"

namespace gallop {

// What the endpoints know of the loaded model. Immutable, but for the engine and the grammars, which are safe to share.
struct ServedModel {
  // Throws an Error for defaults that no request could use.
  ServedModel(Engine& loaded, ModelOptions model_options);

  const std::string& name() const { return options.names.front(); }
  const Tokenizer& tokenizer() const { return engine.tokenizer(); }

  Engine& engine;
  ModelOptions options;
  GrammarCompiler grammars;
  Chat chat;
  ChatRequest chat_defaults;  // What the flags make of a request with no fields.
  int64_t loaded_at;
};

// Throws an Error for a name that is not one of `--reasoning-format`'s.
ReasoningFormat reasoning_format_named(std::string_view name);

// Seconds since 1970.
int64_t unix_time();

// Such as "gallop-0.1.0".
std::string build_info();

}  // namespace gallop
