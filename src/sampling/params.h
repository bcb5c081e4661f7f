#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/token.h"

namespace gallop {

// A link of the sampler chain.
enum class Stage { kPenalties, kDry, kTopNSigma, kTopK, kTypical, kTopP, kMinP, kXtc, kTemperature };

// llama-server's sampling options, with its defaults.
struct SamplingParams {
  uint64_t seed = 0;
  float temperature = 0.8F;  // 0 or less is greedy.
  float dynatemp_range = 0;  // The temperature moves this far each way, with the entropy of the candidates.
  float dynatemp_exponent = 1;
  int top_k = 40;  // 0 or less is off.
  float top_p = 0.95F;
  float min_p = 0.05F;
  float typical_p = 1;
  float top_n_sigma = -1;  // 0 or less is off.
  float xtc_probability = 0;
  float xtc_threshold = 0.1F;
  int min_keep = 0;  // Typical, top-p, min-p and XTC leave at least this many candidates.

  int repeat_last_n = 64;  // The tokens, of prompt and reply, that the three penalties count; -1 is all.
  float repeat_penalty = 1;
  float presence_penalty = 0;
  float frequency_penalty = 0;

  float dry_multiplier = 0;
  float dry_base = 1.75F;
  int dry_allowed_length = 2;
  int dry_penalty_last_n = 64;  // -1 is all.
  std::vector<std::string> dry_sequence_breakers = {"\n", ":", "\"", "*"};

  int mirostat = 0;        // Version 1 or 2 replaces all of the chain but the temperature.
  float mirostat_tau = 5;  // The surprise that it aims at, in bits.
  float mirostat_eta = 0.1F;

  std::map<Token, float> logit_bias;  // Added before the chain; -infinity bans a token.
  bool ignore_eos = false;            // Never choose a token that ends generation.
  std::vector<Stage> samplers = {Stage::kPenalties, Stage::kDry,     Stage::kTopNSigma,
                                 Stage::kTopK,      Stage::kTypical, Stage::kTopP,
                                 Stage::kMinP,      Stage::kXtc,     Stage::kTemperature};

  // `samplers`, unless Mirostat replaces them.
  std::span<const Stage> chain() const;
  // Whether `stage` can change anything with these values.
  bool enables(Stage stage) const;
  // Whether the chain leaves one candidate, so that noise plays no part.
  bool greedy() const;
  // Throws an Error naming a parameter that is out of range.
  void validate() const;
};

struct NumericParam {
  std::string_view name;  // As a request spells it.
  std::variant<float SamplingParams::*, int SamplingParams::*> member;
  double lowest;
  double highest;
};

// Every plain number in SamplingParams, for code that reads, checks or prints them all.
std::span<const NumericParam> numeric_params();

std::string_view stage_name(Stage stage);
// Takes llama-server's names, such as "top_k", "top-k" or "nucleus". Throws an Error for any other.
Stage stage_named(std::string_view name);
// The same for its one-letter names, such as "kpt".
std::vector<Stage> stages_lettered(std::string_view letters);

}  // namespace gallop
