#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

namespace gallop {

// Holds a file, which it creates if need be, against other processes.
class FileLock {
 public:
  enum class IfHeld { kWait, kFail };

  explicit FileLock(const std::filesystem::path& path, IfHeld if_held = IfHeld::kWait, bool is_private = false);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

  int descriptor() const { return descriptor_; }

 private:
  int descriptor_ = -1;
};

// A file that is written as DESTINATION.incomplete, by one process at a time, and takes its name only when whole.
class PartialFile {
 public:
  // kResume starts from what an earlier attempt left, and leaves its own bytes for the next one. kPrivate is as
  // kFresh, for a file that only its owner may read.
  enum class Mode { kFresh, kResume, kPrivate };

  PartialFile(const std::filesystem::path& destination, Mode mode);
  ~PartialFile();

  const std::filesystem::path& path() const { return path_; }
  uint64_t size() const { return size_; }

  void append(std::span<const std::byte> bytes);
  void append(std::string_view text) { append(std::as_bytes(std::span(text))); }
  void clear();
  void commit();

 private:
  std::filesystem::path destination_;
  std::filesystem::path path_;
  FileLock lock_;
  Mode mode_;
  uint64_t size_;
  bool committed_ = false;
};

// Creates `folder` and its parents, or throws an Error.
void make_folders(const std::filesystem::path& folder);

}  // namespace gallop
