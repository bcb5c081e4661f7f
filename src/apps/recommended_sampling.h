#pragma once

#include <vector>

#include "sampling/params.h"
#include "weights/gguf.h"

namespace gallop {

// What flags or their variables have set.
struct FlaggedSampling {
  std::vector<decltype(NumericParam::member)> numbers;
  bool chain = false;
};

// Takes the values that the model recommends in `general.sampling.*` where no flag has set one, and logs which.
void adopt_recommended_sampling(const Gguf& model, const FlaggedSampling& flagged, SamplingParams& params);

}  // namespace gallop
