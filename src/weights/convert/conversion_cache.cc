#include "weights/convert/conversion_cache.h"

#include <format>
#include <vector>

#include "base/log.h"
#include "base/partial_file.h"
#include "weights/convert/checkpoint.h"
#include "weights/digest.h"
#include "weights/environment.h"

namespace gallop::convert {
namespace {

namespace fs = std::filesystem;

// Raise this whenever the same checkpoint would give a different GGUF.
constexpr int kVersion = 1;

// In Hugging Face's cache a file's real path holds its hash, so a commit that changes no input changes nothing here.
std::string fingerprint(const fs::path& folder) {
  std::vector<std::string> inputs = safetensors_files(folder);
  inputs.insert(inputs.end(), kSettingsFiles.begin(), kSettingsFiles.end());
  std::string state;
  for (const std::string& name : inputs) {
    const fs::path file = folder / name;
    if (!fs::exists(file)) continue;
    state += std::format("{} {} {} {}\n", name, fs::canonical(file).string(), fs::file_size(file),
                         fs::last_write_time(file).time_since_epoch().count());
  }
  return sha256(state);
}

void remove_siblings(const fs::path& kept) {
  for (const auto& entry : fs::directory_iterator(kept.parent_path())) {
    if (entry.is_directory() && entry.path() != kept) fs::remove_all(entry.path());
  }
}

}  // namespace

fs::path converted(const Conversion& conversion) {
  const Checkpoint checkpoint(conversion.folder);
  const Recipe& recipe = checkpoint.recipe(conversion.type);
  const fs::path home =
      environment::conversion_cache() / std::format("{}-{:.12}", conversion.name, sha256(conversion.origin));
  const fs::path state = home / std::format("v{}-{:.16}", kVersion, fingerprint(conversion.folder));
  fs::path file = state / std::format("{}-{}.gguf", conversion.name, recipe.name);
  if (fs::exists(file)) return file;

  make_folders(home);
  const FileLock lock(home / "lock");
  if (fs::exists(file)) return file;  // Another process made it while we waited.
  make_folders(state);
  checkpoint.write_gguf(file, recipe, conversion.name);
  remove_siblings(state);
  log::info("kept the conversion as {}", file.string());
  return file;
}

}  // namespace gallop::convert
