#pragma once

#include <cstdint>
#include <string_view>

#include "weights/convert/plan.h"

namespace gallop::convert {

// A RoPE setting, from wherever this version of `transformers` put it.
JsonNode rope_setting(const JsonNode& config, std::string_view key);

// The base and the scaling of a RoPE that turns `dimensions` values of each head.
void add_rope(Plan& plan, int64_t dimensions);
// The same, for the share of each head that the config gives.
void add_partial_rope(Plan& plan, double usual_share);

}  // namespace gallop::convert
