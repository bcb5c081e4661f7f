#include "base/partial_file.h"

#include <algorithm>
#include <system_error>

#include "base/error.h"
#include "base/log.h"
#include "base/os.h"

namespace gallop {
namespace {

namespace fs = std::filesystem;

// Some systems refuse a larger write.
constexpr size_t kMostAtOnce = 1 << 30;

[[noreturn]] void fail_to_write(const fs::path& path, std::error_code problem) {
  fail("cannot write {}: {}", path.string(), problem.message());
}

int open_locked(const fs::path& path, FileLock::IfHeld if_held, bool is_private) {
  const auto file = os::open_to_append(path, is_private);
  if (!file) fail_to_write(path, file.error());
  auto locked = os::lock_file(*file, /*wait=*/false);
  if (locked == false && if_held == FileLock::IfHeld::kWait) {
    log::info("waiting for another process that holds {}", path.string());
    locked = os::lock_file(*file, /*wait=*/true);
  }
  if (locked == true) return *file;
  os::close_file(*file);
  if (!locked.has_value()) fail_to_write(path, locked.error());
  fail("another process is using {}", path.parent_path().string());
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
  while (!os::names_file(path, descriptor_)) {
    os::close_file(descriptor_);
    descriptor_ = open_locked(path, if_held, is_private);
  }
}

FileLock::~FileLock() { os::close_file(descriptor_); }

PartialFile::PartialFile(const fs::path& destination, Mode mode)
    : destination_(replaceable(destination)),
      path_(destination.string() + ".incomplete"),
      lock_(path_, FileLock::IfHeld::kWait, mode == Mode::kPrivate),
      mode_(mode),
      size_(fs::file_size(path_)) {
  if (mode != Mode::kResume) clear();
}

PartialFile::~PartialFile() {
  std::error_code ignored;
  if (!committed_ && (mode_ != Mode::kResume || size_ == 0)) fs::remove(path_, ignored);
}

void PartialFile::append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const auto written = os::append_to_file(lock_.descriptor(), bytes.first(std::min(bytes.size(), kMostAtOnce)));
    if (!written) fail_to_write(destination_, written.error());
    bytes = bytes.subspan(*written);
    size_ += *written;
  }
}

void PartialFile::clear() {
  if (const std::error_code problem = os::empty_file(lock_.descriptor())) fail_to_write(destination_, problem);
  size_ = 0;
}

void PartialFile::commit() {
  std::error_code problem = os::flush_file(lock_.descriptor());
  if (!problem) fs::rename(path_, destination_, problem);
  if (problem) fail_to_write(destination_, problem);
  committed_ = true;
}

void make_folders(const fs::path& folder) {
  std::error_code problem;
  fs::create_directories(folder, problem);
  if (problem) fail_to_write(folder, problem);
}

}  // namespace gallop
