#pragma once

#include <cstdint>

#include "base/token.h"

namespace gallop {

// Randomness as a pure function of (seed, index in the reply, token), so that it does not matter when, how often or
// by whom a draw is made: a drafter can add the noise that the sampler will add.
float gumbel_noise(uint64_t seed, int index, Token token);

// No value of gumbel_noise reaches this.
inline constexpr float kMaxGumbelNoise = 23;

// Strictly inside (0, 1), and independent of the noise of every token at this index.
double xtc_draw(uint64_t seed, int index);

}  // namespace gallop
