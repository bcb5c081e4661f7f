#pragma once

#include <string>

#include "base/json.h"

namespace gallop {

inline constexpr size_t kMaxToolNameSize = 256;

// A function that the model may call.
struct Tool {
  std::string name;
  std::string description;
  Json parameters;  // The JSON Schema of its arguments. Null if the client gave none.
};

// How a model writes a call.
enum class ToolFormat {
  // <tool_call>\n<function=NAME>\n<parameter=KEY>\nVALUE\n</parameter>\n</function>\n</tool_call>
  kQwenXml,
  // <tool_call>\n{"name": "NAME", "arguments": {...}}\n</tool_call>
  // Also the generic format, which we teach to a model whose template knows no tools.
  kHermesJson,
  // {"name": "NAME", "parameters": {...}}, as the whole reply.
  kLlamaJson,
};

struct ToolChoice {
  enum class Mode { kAuto, kNone, kRequired, kNamed };

  Mode mode = Mode::kAuto;
  std::string name;  // For kNamed.
};

}  // namespace gallop
