#pragma once

#include "base/json.h"
#include "server/served_model.h"

// The endpoints that answer at once, without running the model.
namespace gallop::queries {

Json health(const Json& body, const ServedModel& model);
Json models(const Json& body, const ServedModel& model);
Json model_card(const Json& body, const ServedModel& model);
Json props(const Json& body, const ServedModel& model);
Json tokenize(const Json& body, const ServedModel& model);
Json detokenize(const Json& body, const ServedModel& model);

}  // namespace gallop::queries
