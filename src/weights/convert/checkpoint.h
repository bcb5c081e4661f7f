#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <string_view>

#include "weights/convert/architectures.h"
#include "weights/convert/recipe.h"
#include "weights/json_node.h"
#include "weights/safetensors.h"

namespace gallop::convert {

inline constexpr std::string_view kConfigFile = "config.json";

// Besides the weights, a conversion reads those of these files that exist, and no others.
inline constexpr auto kSettingsFiles = std::to_array<std::string_view>(
    {kConfigFile, kSafetensorsIndex, "generation_config.json", "tokenizer.json", "tokenizer.model",
     "tokenizer_config.json", "added_tokens.json", "chat_template.jinja", "chat_template.json"});

// A model as `transformers` saves it.
class Checkpoint {
 public:
  // Reads only headers. Throws an Error if the folder holds no model of an architecture that can be converted.
  // A drafter takes its tokenizer from the checkpoint in `target`, and has none if that is empty.
  explicit Checkpoint(const std::filesystem::path& folder, const std::filesystem::path& target = {});

  // The recipe called `type`. If that is empty: Q4_K_M, or Q8_0 for a model so small that fewer bits would hurt.
  const Recipe& recipe(std::string_view type) const;

  // Streams the weights through all cores, in bounded memory. `name` becomes `general.name`.
  void write_gguf(const std::filesystem::path& output, const Recipe& recipe, const std::string& name) const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path target_;
  JsonNode config_;
  JsonNode target_config_;
  const Architecture* architecture_;
  Safetensors weights_;
};

// The last part of a folder's real path.
std::string folder_name(const std::filesystem::path& folder);

}  // namespace gallop::convert
