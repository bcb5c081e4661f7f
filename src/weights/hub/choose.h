#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weights/hub.h"

namespace gallop::hub {

// The GGUF files among `paths` that are models: no projectors, drafters or importance matrices, and of a split model
// only the first part.
std::vector<std::string> model_files(const std::set<std::string>& paths);

// The first of `models` that is named after `quant`. With no quant: Q4_K_M, Q8_0, or else any. Throws if none is.
std::string choose_model(const std::vector<std::string>& models, std::string_view quant);

// A drafter of the first of `kinds` that there is: from the folder of `model` or the nearest above, and of its quant or
// else the nearest bit count.
std::optional<std::string> choose_companion(const std::set<std::string>& paths, std::span<const Companion> kinds,
                                            const std::string& model);

// A projector for images, likewise.
std::optional<std::string> choose_projector(const std::set<std::string>& paths, const std::string& model);

// A drafter with no model in mind: from any folder, and nearest to `quant`, or to Q4_K_M if that is empty.
std::optional<std::string> choose_drafter(const std::set<std::string>& paths, std::span<const Companion> kinds,
                                          std::string_view quant);

}  // namespace gallop::hub
