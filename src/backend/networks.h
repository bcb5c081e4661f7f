#pragma once

#include "backend/program.h"

// Trained drafters, as models/ records them and draft/ runs them.
namespace gallop {

// Guesses one token at a time. Its row t has token t + 1 and receives the target's features of row t; the row of a
// guess receives the result of the row before it.
struct ChainNetwork {
  Program program;
  Head head;
  FeatureRange features;
};

}  // namespace gallop
