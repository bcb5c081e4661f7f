#pragma once

#include "base/json.h"
#include "server/dialects/conversation.h"
#include "server/served_model.h"
#include "server/submission.h"

namespace gallop {

// A dialect translates the body of a request. It throws an Error for one that it cannot.
using Dialect = Submission (*)(const Json& body, const ServedModel& model);

Submission native_completion(const Json& body, const ServedModel& model);
Submission native_infill(const Json& body, const ServedModel& model);
Submission openai_completion(const Json& body, const ServedModel& model);
Submission openai_chat(const Json& body, const ServedModel& model);
Submission openai_responses(const Json& body, const ServedModel& model);
Submission anthropic_messages(const Json& body, const ServedModel& model);

// The first half of the last three.
Conversation read_chat(const Json& body, const ServedModel& model);
Conversation read_responses(const Json& body, const ServedModel& model);
Conversation read_messages(const Json& body, const ServedModel& model);

}  // namespace gallop
