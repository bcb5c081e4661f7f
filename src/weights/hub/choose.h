#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace gallop::hub {

// The GGUF files among `paths` that are models: no projectors, drafters or importance matrices, and of a split model
// only the first part.
std::vector<std::string> model_files(const std::set<std::string>& paths);

// The first of `models` that is named after `quant`. With no quant: Q4_K_M, Q8_0, or else any. Throws if none is.
std::string choose_model(const std::vector<std::string>& models, std::string_view quant);

}  // namespace gallop::hub
