#pragma once

#include <functional>
#include <vector>

#include "server/api_error.h"
#include "server/route.h"

namespace gallop {

// One API: a thin translation to a Submission, and from its deltas.
struct Dialect {
  std::vector<Route> routes;
  HttpReply (*word_error)(const ApiError& error) = nullptr;  // Null for OpenAI's wording.
};

// Each is defined in a file of its own.
#define GALLOP_DIALECTS kNativeDialect, kOpenAiDialect, kResponsesDialect, kAnthropicDialect

extern const Dialect GALLOP_DIALECTS;
inline const std::vector<std::reference_wrapper<const Dialect>> kDialects = {GALLOP_DIALECTS};

}  // namespace gallop
