#pragma once

#include <filesystem>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "weights/hub/remote.h"

namespace gallop::hub {

// The files of one commit, on the server or in the cache.
struct Snapshot {
  std::filesystem::path folder;
  std::set<std::string> files;
  // Sees to it that one of `files` is in `folder`.
  std::function<void(const std::string& file)> download = [](const std::string&) {};
};

// One repository's folder in Hugging Face's cache, laid out and locked as `huggingface_hub` does it.
class Cache {
 public:
  explicit Cache(const std::string& repo);

  // What is here already: the main branch first, then the newest.
  std::vector<Snapshot> snapshots() const;

  // Downloads into this cache, and must outlive neither it nor `remote`.
  Snapshot snapshot_of(const Remote& remote) const;

  void set_main(const std::string& commit) const;

 private:
  std::string main_commit() const;
  void store(const Remote& remote, const RemoteFile& file, const std::filesystem::path& link) const;

  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace gallop::hub
