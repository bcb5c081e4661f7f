#pragma once

#include <cstdint>

namespace gallop {

using Token = int32_t;
inline constexpr Token kNoToken = -1;

struct Candidate {
  Token token;
  float logit;
};

}  // namespace gallop
