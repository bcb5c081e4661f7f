#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

namespace gallop::hub {

struct RemoteFile {
  std::string path;
  uint64_t size;
  std::string hash;  // SHA-256 for a large file, Git's hash for a small one. Empty if the server hides it.
};

// The newest commit of a repository on the server.
class Remote {
 public:
  // Lists the files. If `persistent`, tries again after a failure that may pass.
  Remote(std::string repo, std::string token, bool persistent);

  const std::string& commit() const { return commit_; }
  const std::map<std::string, RemoteFile>& files() const { return files_; }

  // Goes on from any earlier attempt. `destination` appears only once its hash has been checked.
  void download(const RemoteFile& file, const std::filesystem::path& destination) const;

 private:
  void list();

  std::string endpoint_;
  std::string repo_;
  std::string token_;
  std::string commit_;
  std::map<std::string, RemoteFile> files_;
};

}  // namespace gallop::hub
