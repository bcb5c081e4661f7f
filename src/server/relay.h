#pragma once

#include "engine/engine.h"
#include "server/http.h"
#include "server/submission.h"
#include "server/traffic.h"

namespace gallop {

// Starts a request, and carries its reply to the client: whole, or as a stream that lasts as long as the result. The
// request is cancelled if the client leaves. Throws an Error for a failure that comes before the reply has begun.
HttpReply relay(Submission submission, const HttpRequest& request, Engine& engine, Traffic& traffic);

}  // namespace gallop
