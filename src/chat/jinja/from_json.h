#pragma once

#include "base/json.h"
#include "chat/jinja/value.h"

namespace gallop::jinja {

// All strings are quoted, but for the usual roles. These throw an Error for JSON that is nested too deeply.
Value from_json(const Json& json);
Dict from_json_object(const Json& object);

}  // namespace gallop::jinja
