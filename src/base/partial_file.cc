#include "base/partial_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/error.h"
#include "base/log.h"

namespace gallop {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to_write(const fs::path& path, int code = errno) {
  fail("cannot write {}: {}", path.string(), std::generic_category().message(code));
}

int open_locked(const fs::path& path, FileLock::IfHeld if_held, bool is_private) {
  const int descriptor =
      open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, is_private ? 0600 : 0666);
  if (descriptor < 0) fail_to_write(path);
  if (flock(descriptor, LOCK_EX | LOCK_NB) == 0) return descriptor;
  if (errno == EWOULDBLOCK && if_held == FileLock::IfHeld::kFail) {
    close(descriptor);
    fail("another process is using {}", path.parent_path().string());
  }
  if (errno == EWOULDBLOCK) log::info("waiting for another process that holds {}", path.string());
  if (flock(descriptor, LOCK_EX) == 0) return descriptor;
  const int code = errno;
  close(descriptor);
  fail_to_write(path, code);
}

bool still_names(const fs::path& path, int descriptor) {
  struct stat named, opened;
  return stat(path.c_str(), &named) == 0 && fstat(descriptor, &opened) == 0 && named.st_ino == opened.st_ino;
}

// Renaming would put a file in the place of a device or a pipe.
fs::path replaceable(const fs::path& path) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    fail("cannot write {}: it is not a plain file", path.string());
  }
  return path;
}

}  // namespace

FileLock::FileLock(const fs::path& path, IfHeld if_held, bool is_private)
    : descriptor_(open_locked(path, if_held, is_private)) {
  // Whoever held the lock may have renamed or removed the file meanwhile.
  while (!still_names(path, descriptor_)) {
    close(descriptor_);
    descriptor_ = open_locked(path, if_held, is_private);
  }
}

FileLock::~FileLock() { close(descriptor_); }

PartialFile::PartialFile(const fs::path& destination, Mode mode)
    : destination_(replaceable(destination)),
      path_(destination.string() + ".incomplete"),
      lock_(path_, FileLock::IfHeld::kWait, mode == Mode::kPrivate),
      mode_(mode),
      size_(fs::file_size(path_)) {
  if (mode != Mode::kResume) clear();
}

PartialFile::~PartialFile() {
  if (!committed_ && (mode_ != Mode::kResume || size_ == 0)) unlink(path_.c_str());
}

void PartialFile::append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(lock_.descriptor(), bytes.data(), bytes.size());
    if (written < 0) fail_to_write(destination_);
    bytes = bytes.subspan(written);
    size_ += written;
  }
}

void PartialFile::clear() {
  if (ftruncate(lock_.descriptor(), 0) != 0) fail_to_write(destination_);
  size_ = 0;
}

void PartialFile::commit() {
  if (fsync(lock_.descriptor()) != 0 || rename(path_.c_str(), destination_.c_str()) != 0) fail_to_write(destination_);
  committed_ = true;
}

void make_folders(const fs::path& folder) {
  std::error_code problem;
  fs::create_directories(folder, problem);
  if (problem) fail_to_write(folder, problem.value());
}

}  // namespace gallop
