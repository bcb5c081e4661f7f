#pragma once

#include <filesystem>
#include <string>

namespace gallop::convert {

struct Conversion {
  std::filesystem::path folder;  // The checkpoint.
  std::string origin;            // Stays the same when the checkpoint is updated: a repository, or a real path.
  std::string name;
  std::string type;  // If empty, the model's size decides.
};

// Returns the GGUF of a checkpoint, and makes it unless it is in the cache already. Making it removes the conversions
// of the origin's earlier states.
std::filesystem::path converted(const Conversion& conversion);

}  // namespace gallop::convert
