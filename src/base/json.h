#pragma once

#include <nlohmann/json.hpp>

namespace gallop {

// Ordered, because chat templates print objects in the order that the client wrote them.
using Json = nlohmann::ordered_json;

}  // namespace gallop
