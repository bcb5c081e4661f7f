#include "weights/hub.h"

#include <algorithm>
#include <cctype>
#include <functional>
#include <optional>

#include "base/error.h"
#include "base/log.h"
#include "weights/blame.h"
#include "weights/convert/checkpoint.h"
#include "weights/convert/conversion_cache.h"
#include "weights/environment.h"
#include "weights/hub/cache.h"
#include "weights/hub/choose.h"
#include "weights/names.h"

namespace gallop {
namespace {

namespace fs = std::filesystem;
using hub::Snapshot;

// Downloads what it needs of a snapshot and returns the paths, or throws if the snapshot lacks it.
using Obtain = std::function<Fetched(const Snapshot&)>;

struct RepoName {
  std::string repo;
  std::string quant;
};

RepoName parse_name(const std::string& text) {
  if (!is_repo_name(text)) fail("'{}' is not a repository: write OWNER/REPO or OWNER/REPO:QUANT", text);
  const size_t colon = text.find(':');
  const std::string tag = colon == std::string::npos ? "" : text.substr(colon + 1);
  return {.repo = text.substr(0, colon), .quant = tag == "latest" ? "" : tag};
}

void download_all(const Snapshot& snapshot, const std::vector<std::string>& files) {
  for (const std::string& file : files) {
    if (!snapshot.files.contains(file)) fail("there is no file {}", file);
  }
  std::ranges::for_each(files, snapshot.download);
}

fs::path obtain_gguf(const Snapshot& snapshot, const std::string& file) {
  std::vector<std::string> parts;
  if (const auto split = SplitName::parse(file)) {
    for (int number = 1; number <= split->count; ++number) parts.push_back(split->part(number));
  } else {
    parts.push_back(file);
  }
  download_all(snapshot, parts);
  return snapshot.folder / parts.front();
}

bool has_checkpoint(const Snapshot& snapshot) {
  const auto has = [&](std::string_view file) { return snapshot.files.contains(std::string(file)); };
  return has(convert::kConfigFile) && (has(kSafetensorsFile) || has(kSafetensorsIndex));
}

Fetched obtain_settings(const Snapshot& snapshot) {
  if (!snapshot.files.contains(std::string(convert::kConfigFile))) fail("there is no {}", convert::kConfigFile);
  for (const std::string_view name : convert::kSettingsFiles) {
    if (const std::string file(name); snapshot.files.contains(file)) snapshot.download(file);
  }
  return {snapshot.folder};
}

Fetched obtain_checkpoint(const Snapshot& snapshot) {
  if (!has_checkpoint(snapshot)) fail("there is no {} with {}", kSafetensorsFile, convert::kConfigFile);
  obtain_settings(snapshot);
  // An architecture that we lack is refused before its gigabytes are fetched.
  convert::Architecture::of(JsonNode::load(snapshot.folder / convert::kConfigFile));
  download_all(snapshot, safetensors_files(snapshot.folder));
  return {snapshot.folder};
}

Fetched obtain_with_companions(const Snapshot& snapshot, const std::string& model, const HubRequest& wanted) {
  const auto obtain = [&](const std::optional<std::string>& file) { return file ? obtain_gguf(snapshot, *file) : ""; };
  return {obtain(model), obtain(hub::choose_companion(snapshot.files, wanted.drafters, model)),
          obtain(wanted.wants_projector ? hub::choose_projector(snapshot.files, model) : std::nullopt)};
}

// A GGUF file, or else a checkpoint's folder.
Fetched obtain_model(const Snapshot& snapshot, const std::string& quant, const HubRequest& wanted) {
  const auto models = hub::model_files(snapshot.files);
  if (!models.empty()) return obtain_with_companions(snapshot, hub::choose_model(models, quant), wanted);
  if (!has_checkpoint(snapshot)) fail("there is neither a GGUF model nor a safetensors checkpoint");
  if (!quant.empty()) convert::Recipe::named(quant);
  return obtain_checkpoint(snapshot);
}

std::optional<Fetched> find_cached(const hub::Cache& cache, const Obtain& obtain) {
  for (const Snapshot& snapshot : cache.snapshots()) {
    try {
      return obtain(snapshot);
    } catch (const Error& error) {
      log::debug("passing over {}: {}", snapshot.folder.string(), error.what());
    }
  }
  return std::nullopt;
}

Fetched resolve(const std::string& repo, const HubRequest& request, const Obtain& obtain) {
  const hub::Cache cache(repo);
  const auto cached = find_cached(cache, obtain);
  if (request.offline || environment::hub_offline()) {
    if (!cached) fail("{} is not in the cache, and working offline forbids downloading it", request.repo);
    return *cached;
  }

  try {
    const hub::Remote remote(repo, request.token.empty() ? environment::hub_token() : request.token,
                             /*persistent=*/!cached);
    Fetched fetched = blaming(repo, [&] { return obtain(cache.snapshot_of(remote)); });
    cache.set_main(remote.commit());
    return fetched;
  } catch (const Error& error) {
    if (!cached) throw;
    log::warning("using the cached copy of {}, since {}", repo, error.what());
    return *cached;
  }
}

fs::path as_gguf(const fs::path& path, const RepoName& name) {
  if (!fs::is_directory(path)) return path;
  return convert::converted(
      {.folder = path, .origin = name.repo, .name = fs::path(name.repo).filename().string(), .type = name.quant});
}

}  // namespace

bool is_repo_name(std::string_view text) {
  const std::string_view repo = text.substr(0, text.find(':'));
  const auto is_allowed = [](unsigned char c) { return std::isalnum(c) || std::string_view("-_./").contains(c); };
  return std::ranges::count(repo, '/') == 1 && is_contained_path(repo) && std::ranges::all_of(repo, is_allowed);
}

Fetched fetch_model(const HubRequest& request) {
  const RepoName name = parse_name(request.repo);
  const auto [model, drafter, projector] = resolve(name.repo, request, [&](const Snapshot& snapshot) {
    return request.file.empty() ? obtain_model(snapshot, name.quant, request)
                                : obtain_with_companions(snapshot, request.file, request);
  });
  return {as_gguf(model, name), drafter, projector};
}

fs::path fetch_drafter(const HubRequest& request) {
  const RepoName name = parse_name(request.repo);
  const Fetched fetched = resolve(name.repo, request, [&](const Snapshot& snapshot) {
    const auto drafter = hub::choose_drafter(snapshot.files, request.drafters, name.quant);
    return drafter ? Fetched{obtain_gguf(snapshot, *drafter)} : obtain_model(snapshot, name.quant, {});
  });
  return as_gguf(fetched.model, name);
}

fs::path fetch_checkpoint(const HubRequest& request) {
  return resolve(parse_name(request.repo).repo, request, obtain_checkpoint).model;
}

fs::path fetch_settings(const HubRequest& request) {
  return resolve(parse_name(request.repo).repo, request, obtain_settings).model;
}

}  // namespace gallop
