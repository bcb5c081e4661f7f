#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

namespace gallop {

// Ordered, because chat templates print objects in the order that the client wrote them.
using Json = nlohmann::ordered_json;

// Refuses text whose shape would make it costly, before anything is built, with an Error in which `what` names it. The
// parser judges the syntax.
void check_json_limits(std::string_view text, std::string_view what);

}  // namespace gallop
