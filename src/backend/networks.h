#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "backend/program.h"
#include "base/token.h"

// Trained drafters, as models/ records them and draft/ runs them.
namespace gallop {

// Guesses one token at a time. Its row t has token t + 1 and receives the target's features of row t; the row of a
// guess receives the result of the row before it.
struct ChainNetwork {
  Program program;
  Head head;
  FeatureRange features;
  // If there is one, the features go through it first. Its own features are its result.
  std::optional<Program> encoder;
};

// Chooses among a row's `candidates` best logits by the token before. A token's score is its logit, plus the sum of
// predecessors[previous] * successors[token] * the values that follow the head's input in the row's result.
struct Selector {
  Tensor predecessors, successors;
  int candidates = 0;
  float logit_cap = 0;  // If not 0, a logit first becomes cap * tanh(logit / cap).
};

// With e = states[previous token], adds `bias` e to a row's logits.
struct MarkovChain {
  Tensor states;
  Matrix bias;  // Its outputs are those of the head.
  // If not empty, the row's guess is right with the chance sigmoid(confidence . [the row's result, e] + its bias).
  std::vector<float> confidence;
  float confidence_bias = 0;
};

// Guesses a block of tokens in one pass. The reading ops of its program receive the target's features, and the others
// take the block: the last known token, then masks.
struct BlockNetwork {
  Program program;
  Head head;
  FeatureRange features;
  int rows = 0;
  int first_guess = 1;  // The row that guesses the next token.
  Token mask = 0;
  std::vector<float> inputs;  // What the rows of each block receive, if anything.
  std::variant<std::monostate, Selector, MarkovChain> refinement;
};

}  // namespace gallop
