#pragma once

#include "server/http.h"

namespace gallop {

// Whether the request is for the page at `/` or one of its files.
bool asks_for_page(const HttpRequest& request);

// For such a request.
HttpReply page_file(const HttpRequest& request);

}  // namespace gallop
