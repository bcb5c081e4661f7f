#include "weights/hub/cache.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/error.h"
#include "base/partial_file.h"
#include "weights/environment.h"
#include "weights/hub/http.h"
#include "weights/json_node.h"

namespace gallop::hub {
namespace {

namespace fs = std::filesystem;

bool has_size(const fs::path& path, uint64_t size) {
  std::error_code problem;
  return fs::file_size(path, problem) == size && !problem;
}

Snapshot read_snapshot(const fs::path& folder) {
  Snapshot snapshot{.folder = folder};
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) snapshot.files.insert(entry.path().lexically_relative(folder).generic_string());
  }
  return snapshot;
}

}  // namespace

Cache::Cache(const std::string& repo) {
  const std::string name = "models--" + std::string(repo).replace(repo.find('/'), 1, "--");
  const fs::path root = environment::hub_cache();
  folder_ = root / name;
  locks_ = root / ".locks" / name;
}

std::vector<Snapshot> Cache::snapshots() const {
  std::vector<Snapshot> found;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(folder_ / "snapshots", absent)) {
    if (entry.is_directory()) found.push_back(read_snapshot(entry.path()));
  }
  std::ranges::sort(found, std::greater(), [main = main_commit()](const Snapshot& snapshot) {
    return std::pair(snapshot.folder.filename() == main, fs::last_write_time(snapshot.folder));
  });
  return found;
}

Snapshot Cache::snapshot_of(const Remote& remote) const {
  const fs::path folder = folder_ / "snapshots" / remote.commit();
  return {.folder = folder,
          .files = remote.files() | std::views::keys | std::ranges::to<std::set>(),
          .download = [this, &remote, folder](const std::string& file) {
            store(remote, remote.files().at(file), folder / file);
          }};
}

std::string Cache::main_commit() const {
  const fs::path ref = folder_ / "refs" / "main";
  return fs::exists(ref) ? read_text(ref) : "";
}

void Cache::set_main(const std::string& commit) const {
  if (main_commit() == commit) return;  // So a cache that is up to date may be read-only.
  make_folders(folder_ / "refs");
  PartialFile ref(folder_ / "refs" / "main", PartialFile::Mode::kFresh);
  ref.append(commit);
  ref.commit();
}

void Cache::store(const Remote& remote, const RemoteFile& file, const fs::path& link) const {
  if (has_size(link, file.size)) return;
  if (file.hash.empty()) fail("the server gives no hash for {}: {}", file.path, kGatedAdvice);
  const fs::path blob = folder_ / "blobs" / file.hash;
  for (const fs::path& folder : {locks_, blob.parent_path(), link.parent_path()}) make_folders(folder);

  const FileLock lock(locks_ / (file.hash + ".lock"));
  if (!has_size(blob, file.size)) remote.download(file, blob);
  if (has_size(link, file.size)) return;  // Another process got here first.
  fs::remove(link);
  std::error_code problem;
  fs::create_symlink(blob.lexically_relative(link.parent_path()), link, problem);
  // On a file system with no links, such as exFAT, the layout has the file itself in the snapshot.
  if (problem) fs::rename(blob, link);
}

}  // namespace gallop::hub
