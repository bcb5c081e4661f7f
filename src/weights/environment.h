#pragma once

#include <filesystem>
#include <optional>
#include <string>

// The environment variables that say where models come from and where they are kept. An empty one counts as unset.
namespace gallop::environment {

// The root of Hugging Face's cache.
std::filesystem::path hub_cache();

// Where converted checkpoints are kept.
std::filesystem::path conversion_cache();

// The server's address, with no slash at its end.
std::string hub_endpoint();

// Empty if there is none.
std::string hub_token();

bool hub_offline();

std::optional<std::string> certificate_file();

}  // namespace gallop::environment
