#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace gallop {

struct HubRequest {
  std::string repo;      // OWNER/REPO or OWNER/REPO:QUANT.
  std::string file;      // A GGUF's path inside the repository. If empty, the quant chooses.
  std::string token;     // If empty, HF_TOKEN, or else the token that `hf auth login` stored.
  bool offline = false;  // Use the cache alone.
};

// Whether `text` has the form of `HubRequest::repo`.
bool is_repo_name(std::string_view text);

// Returns a GGUF in Hugging Face's cache, downloading it if need be. Safetensors are converted, once.
std::filesystem::path fetch_model(const HubRequest& request);

// Returns the cache's folder with the safetensors checkpoint of `request.repo`, downloading it if need be.
std::filesystem::path fetch_checkpoint(const HubRequest& request);

}  // namespace gallop
