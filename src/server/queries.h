#pragma once

#include "base/json.h"
#include "server/http.h"
#include "server/served_model.h"
#include "server/traffic.h"

namespace gallop {

struct QueryInput {
  const Json& body;
  const HttpRequest& http;
  const ServedModel& model;
  Traffic& traffic;
};

// An endpoint that answers without generating.
using Query = Json (*)(const QueryInput& input);

namespace queries {

Json health(const QueryInput& input);
Json models(const QueryInput& input);
Json model_card(const QueryInput& input);
Json props(const QueryInput& input);

Json tokenize(const QueryInput& input);
Json detokenize(const QueryInput& input);
Json apply_template(const QueryInput& input);
// The length of the prompt, for the body of each chat API.
Json chat_tokens(const QueryInput& input);
Json responses_tokens(const QueryInput& input);
Json messages_tokens(const QueryInput& input);

Json control(const QueryInput& input);
Json slots(const QueryInput& input);
Json slot_action(const QueryInput& input);

}  // namespace queries
}  // namespace gallop
