#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace gallop {

// Drafters that a repository keeps beside its models, in files that are named after their kind.
enum class Companion { kMtp, kDspark, kDflash, kEagle3 };

struct HubRequest {
  std::string repo;                 // OWNER/REPO or OWNER/REPO:QUANT.
  std::string file;                 // A GGUF's path inside the repository. If empty, the quant chooses.
  std::string token;                // If empty, HF_TOKEN, or else the token that `hf auth login` stored.
  bool offline = false;             // Use the cache alone.
  std::vector<Companion> drafters;  // The kinds that are wanted, best first.
  bool wants_projector = false;
};

struct Fetched {
  std::filesystem::path model;
  std::filesystem::path drafter;    // Empty if none that is wanted goes with the model.
  std::filesystem::path projector;  // Likewise.
};

// Whether `text` has the form of `HubRequest::repo`.
bool is_repo_name(std::string_view text);

// Returns a GGUF in Hugging Face's cache, downloading it if need be. Safetensors are converted, once.
Fetched fetch_model(const HubRequest& request);

// The same for a drafter alone. If the repository has no companion that is wanted, its model is the drafter.
std::filesystem::path fetch_drafter(const HubRequest& request);

// Returns the cache's folder with the safetensors checkpoint of `request.repo`, downloading it if need be.
std::filesystem::path fetch_checkpoint(const HubRequest& request);
// The same, without the weights.
std::filesystem::path fetch_settings(const HubRequest& request);

}  // namespace gallop
