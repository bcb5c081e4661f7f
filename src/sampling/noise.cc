#include "sampling/noise.h"

#include <cmath>

namespace gallop {
namespace {

// One step of SplitMix64: a bijection in which every input bit affects every output bit.
uint64_t mix(uint64_t x) {
  x += 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

// The centre of one of 2^32 equal parts of (0, 1).
double uniform(uint64_t seed, int index, Token token) {
  const uint64_t place = static_cast<uint64_t>(index) << 32 | static_cast<uint32_t>(token);
  return (static_cast<double>(mix(mix(seed) ^ mix(place)) >> 32) + 0.5) * 0x1p-32;
}

}  // namespace

float gumbel_noise(uint64_t seed, int index, Token token) {
  return static_cast<float>(-std::log(-std::log(uniform(seed, index, token))));
}

double xtc_draw(uint64_t seed, int index) { return uniform(seed, index, kNoToken); }

}  // namespace gallop
