#pragma once

#include "server/route.h"

// The endpoints that belong to no dialect.
namespace gallop::queries {

Json health(const QueryInput& input);
Json models(const QueryInput& input);
Json model_card(const QueryInput& input);
HttpReply model_events(const QueryInput& input);
Json props(const QueryInput& input);
HttpReply metrics(const QueryInput& input);

Json tokenize(const QueryInput& input);
Json detokenize(const QueryInput& input);

Json control(const QueryInput& input);
Json slots(const QueryInput& input);
Json slot_action(const QueryInput& input);

}  // namespace gallop::queries
