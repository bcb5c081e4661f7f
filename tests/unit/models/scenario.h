#pragma once

#include <vector>

#include "backend/runtime.h"

namespace gallop {

inline constexpr int kScenarioSequences = 3;
inline constexpr int kScenarioContext = 2048;

// The logits that a runtime gave after these tokens.
struct Observation {
  std::vector<Token> tokens;
  std::vector<float> logits;
};

// Drives several sequences through prompt chunks, trees that fork and grow, commits, truncations and snapshots, all
// chosen by RapidCheck. Sequence 0 first reads a prompt of `prompt_length`. Call it inside a property.
std::vector<Observation> play_scenario(Runtime& runtime, int prompt_length);

// A number from `least` to `most`, whatever the size of the test case.
int pick(int least, int most);

}  // namespace gallop
