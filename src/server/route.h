#pragma once

#include <string_view>
#include <variant>

#include "base/json.h"
#include "server/http.h"
#include "server/served_model.h"
#include "server/submission.h"
#include "server/traffic.h"

// An endpoint throws an Error for a request that it cannot serve.
namespace gallop {

struct QueryInput {
  const Json& body;
  const HttpRequest& http;
  const ServedModel& model;
  Traffic& traffic;
};

// These answer without generating.
using Query = Json (*)(const QueryInput& input);
using RawQuery = HttpReply (*)(const QueryInput& input);
// This translates a body, and chooses how the reply is worded.
using Generator = Submission (*)(const Json& body, const ServedModel& model);

struct Absent {
  std::string_view feature;
};

struct Route {
  std::string_view method;
  // It is also served after /v1, unless another route names that. One that ends in a slash takes anything after it.
  std::string_view path;
  std::variant<Query, RawQuery, Generator, Absent> handler;
};

}  // namespace gallop
